from contextlib import closing

from piste.runtime.status import status
from piste.streams.consume import retrying
from support.brokers import new_name, open_stream


def test_status_shows_each_stages_lag_on_a_broker(kafka, tmp_path):
    names = {role: f"{new_name()}-{role}" for role in ("raw", "enriched", "bad")}
    for count, name in enumerate(names.values(), 1):
        with closing(open_stream(kafka.stream(1, name))) as stream:
            stream.append([b"record"] * count)
    (tmp_path / "pipeline.conf").write_text(
        """
        broker {{ type = kafka, brokers = "{address}" }}
        enrich {{
          input = ${{broker}} {{ topicName = {raw} }}
          output.good = ${{broker}} {{ topicName = {enriched} }}
          output.bad = ${{broker}} {{ topicName = {bad} }}
        }}
        loader.input = ${{broker}} {{ enriched = {enriched}, bad = {bad} }}
        """.format(address=kafka.address, **names)
    )

    # A new broker has yet to elect a coordinator.
    found = retrying(lambda: status(tmp_path / "no-data", config=tmp_path / "pipeline.conf"))

    lags = [(lag.stage, lag.stream, lag.records) for lag in found.lags]
    assert lags == [("enrich", "raw", 1), ("loader", "enriched", 2), ("loader", "bad", 3)]
    assert found.accounts is None
