"""The wrappers around every tracker's events and entities."""

from piste.iglu.builtin._declare import (
    SNOWPLOW,
    TEXT,
    Required,
    Schema,
    Schemas,
    array,
    family,
    record,
    single,
)

SCHEMAS: Schemas = {}

_PARAMETERS = """
    tna aid p dtm tz e tid eid tv duid nuid uid vid ip res url page refr fp ctype cookie lang
    f_pdf f_qt f_realp f_wma f_dir f_fla f_java f_gears f_ag cd ds cs vp mac
    pp_mix pp_max pp_miy pp_may
    ad_ba ad_ca ad_ad ad_uid
    tr_id tr_af tr_tt tr_tx tr_sh tr_ci tr_st tr_co tr_cu
    ti_id ti_sk ti_nm ti_na ti_ca ti_pr ti_qu ti_cu
    sa sn st sp
    se_ca se_ac se_la se_pr se_va
    ue_na ue_pr ue_px co cx
"""


def _batch(*added: str) -> Schema:
    event = record(**dict.fromkeys([*_PARAMETERS.split(), *added], TEXT))
    return array(event | {"required": ["tv", "p", "e"]}, minItems=1)


SCHEMAS |= family(
    SNOWPLOW,
    "payload_data",
    "A POST body: one set of tracker parameters per event.",
    {
        "1-0-0": _batch(),
        "1-0-1": _batch("ua"),
        "1-0-2": _batch("ua", "tnuid"),
        "1-0-3": _batch("ua", "tnuid", "stm", "sid"),
        "1-0-4": _batch("ua", "tnuid", "stm", "sid", "ttm"),
    },
)

_SCHEMA_URI = "^iglu:[a-zA-Z0-9-_.]+/[a-zA-Z0-9-_]+/[a-zA-Z0-9-_]+/[0-9]+-[0-9]+-[0-9]+$"
_SELF_DESCRIBING = record(schema=Required(TEXT, pattern=_SCHEMA_URI), data=Required())

SCHEMAS |= family(
    SNOWPLOW,
    "contexts",
    "The entities attached to one event.",
    {"1-0-0": array(_SELF_DESCRIBING, minItems=1), "1-0-1": array(_SELF_DESCRIBING)},
)
SCHEMAS |= single(SNOWPLOW, "unstruct_event", "Holds one self-describing event.", _SELF_DESCRIBING)
