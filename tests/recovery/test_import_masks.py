import pytest

from piste.runtime.privacy import Person, erase
from piste.runtime.stages.enrich import build_enricher
from support.carts import cart
from support.commands import call_piste
from support.enrichments import configure
from support.events import get
from support.people import ALICE, ALICES_IP, mask, pseudonym
from support.traces import traces

VALUES = "SELECT user_id, user_ipaddress, contexts_com_acme_cart_1[1].sku FROM events"
MASKED = [(pseudonym(ALICE), "203.0.x.x", pseudonym(ALICE))]
REQUEST = get(uid=ALICE, ip=ALICES_IP, co=cart(1, sku=ALICE))


def archive(shop):
    ((_, line),) = build_enricher(shop.options).enrich([REQUEST])
    (file := shop.data.with_name("archive.tsv")).write_bytes(line + b"\n")
    return file


def run_import(shop, file, *options):
    shop.start()
    shop.send(get(dtm="soon"))  # The lake now knows that it is masked.
    return call_piste(
        "import", file, "--data", shop.data, "--schemas", shop.schemas, "--offline", *options
    )


@pytest.mark.parametrize("option", ["--mask", "--no-mask"])
def test_with_pseudonyms_it_asks_and_then_matches_live_events(shop, option):
    if option == "--no-mask":
        mask(shop.enrichments)
    file = archive(shop)
    mask(shop.enrichments)

    assert "Give --mask if the archive holds the real values" in run_import(shop, file).stderr
    assert shop.sql("SELECT count(*) FROM events") == [(0,)]
    assert run_import(shop, file, option).returncode == 0
    assert traces(shop.data, ALICE, ALICES_IP) == set()
    shop.send(REQUEST)
    assert shop.sql(VALUES) == MASKED


def test_for_stand_alone_stages_the_masks_are_named_and_damaged_lines_sealed(shop):
    file = archive(shop)
    file.write_bytes(file.read_bytes() + f"{ALICE}\n".encode())
    mask(shop.enrichments)
    options = ("--schemas", shop.schemas, "--enrichments", shop.enrichments, "--mask", "--offline")

    assert "now in failures: 1" in call_piste("import", file, "--data", shop.data, *options).stdout
    assert shop.sql(VALUES) == MASKED
    assert traces(shop.data, ALICE, unseal=False) == set()


def test_addresses_are_masked_unasked(shop):
    file = archive(shop)
    configure(shop.enrichments, "anon_ip", anonOctets=2)
    assert "Spark cannot apply masks" in run_import(shop, file, "--spark", "local").stderr
    assert run_import(shop, file).returncode == 0
    assert shop.sql(VALUES) == [(ALICE, "203.0.x.x", ALICE)]


def test_a_mask_does_not_bring_back_someone_who_was_erased_before_it(shop):
    file = archive(shop)
    shop.send(REQUEST)
    erase(Person(ALICE), shop.data)
    mask(shop.enrichments)
    said = run_import(shop, file, "--mask").stdout

    assert "New events: 0. Already there: 0." in said
    assert "erased people, left out: 1" in said
    assert shop.sql(VALUES) == []
