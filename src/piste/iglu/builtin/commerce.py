"""Shopping and advertising events, which the standard web bundle includes."""

from piste.iglu.builtin._declare import (
    BOOLEAN,
    NUMBER,
    SNOWPLOW,
    TEXT,
    Required,
    Schema,
    Schemas,
    array,
    choice,
    enum,
    extend,
    family,
    integer,
    nullable,
    number,
    record,
    single,
    text,
)

SCHEMAS: Schemas = {}

_SHOP = f"{SNOWPLOW}.ecommerce"
_MONEY = number(0, 9_999_999) | {"multipleOf": 0.01}
_COUNT = integer(0, 9_999_999)
_CURRENCY = text(3, minLength=3)
_SHORT = nullable(text(128))
_MEDIUM = nullable(text(256))
_LONG = nullable(text(4096))
_ACTIONS = """
    add_to_cart remove_from_cart product_view list_click list_view checkout_step transaction
"""


def _action(added: str = "") -> Schema:

    return record(type=Required(enum(f"{_ACTIONS} {added}")), name=_SHORT)


SCHEMAS |= family(
    _SHOP,
    "snowplow_ecommerce_action",
    "A step in shopping; its entities hold the details.",
    {
        "1-0-0": _action(),
        "1-0-1": _action("promo_click promo_view refund"),
        "1-0-2": _action("promo_click promo_view refund trns_error"),
    },
)
SCHEMAS |= single(
    _SHOP,
    "product",
    "An item for sale.",
    record(
        id=Required(text(4096)),
        name=_LONG,
        category=Required(text(4096)),
        price=Required(_MONEY),
        list_price=nullable(_MONEY),
        quantity=nullable(_COUNT),
        size=_MEDIUM,
        variant=_MEDIUM,
        brand=_MEDIUM,
        inventory_status=_MEDIUM,
        position=nullable(_COUNT),
        currency=Required(_CURRENCY),
        creative_id=_MEDIUM,
    ),
)
SCHEMAS |= single(
    _SHOP,
    "promotion",
    "An offer the shop displayed.",
    record(
        id=Required(text(4096)),
        name=_MEDIUM,
        product_ids=nullable(array(text(4096))),
        position=nullable(_COUNT),
        creative_id=_LONG,
        type=_MEDIUM,
        slot=_MEDIUM,
    ),
)
SCHEMAS |= single(
    _SHOP,
    "cart",
    "What a basket is worth.",
    record(cart_id=_LONG, total_value=Required(_MONEY), currency=Required(_CURRENCY)),
)
SCHEMAS |= single(
    _SHOP,
    "checkout_step",
    "What a shopper entered at one stage of paying.",
    record(
        step=Required(integer(1, 90)),
        shipping_postcode=_SHORT,
        billing_postcode=_SHORT,
        shipping_full_address=_LONG,
        billing_full_address=_LONG,
        delivery_provider=_SHORT,
        delivery_method=_SHORT,
        coupon_code=_SHORT,
        account_type=_SHORT,
        payment_method=_SHORT,
        proof_of_payment=_SHORT,
        marketing_opt_in=nullable(BOOLEAN),
    ),
)
SCHEMAS |= single(
    _SHOP,
    "transaction",
    "An order and its totals.",
    record(
        transaction_id=Required(text(4096)),
        revenue=Required(_MONEY),
        currency=Required(_CURRENCY),
        payment_method=Required(text(128)),
        total_quantity=Required(_COUNT),
        tax=nullable(_MONEY),
        shipping=nullable(_MONEY),
        discount_code=nullable(text(99)),
        discount_amount=nullable(_MONEY),
        credit_order=nullable(BOOLEAN),
    ),
)
SCHEMAS |= single(
    _SHOP,
    "transaction_error",
    "Why an order failed.",
    record(
        error_code=_MEDIUM,
        error_shortcode=_LONG,
        error_description=_LONG,
        error_type=nullable(choice("hard soft")),
        resolution=_LONG,
    ),
)
SCHEMAS |= single(
    _SHOP,
    "refund",
    "Money returned for an order.",
    record(
        transaction_id=Required(text(4096)),
        currency=Required(_CURRENCY),
        refund_amount=Required(_MONEY),
        refund_reason=_LONG,
    ),
)
SCHEMAS |= single(
    _SHOP,
    "user",
    "Who is shopping.",
    record(id=Required(text(128)), is_guest=nullable(BOOLEAN), email=_MEDIUM),
)
SCHEMAS |= single(
    _SHOP,
    "page",
    "Which part of the shop is open.",
    record(type=Required(text(128)), language=_SHORT, locale=_SHORT),
)

_LINE_ITEM = record(
    sku=Required(TEXT),
    name=TEXT,
    category=TEXT,
    unitPrice=NUMBER,
    quantity=Required(NUMBER),
    currency=TEXT,
)

SCHEMAS |= single(SNOWPLOW, "add_to_cart", "An item went into a basket.", _LINE_ITEM)
SCHEMAS |= single(SNOWPLOW, "remove_from_cart", "An item left a basket.", _LINE_ITEM)

_AMOUNT = NUMBER | {"minimum": 0}
_AD = record(campaignId=TEXT, advertiserId=TEXT, costModel=enum("cpa cpc cpm"), cost=_AMOUNT)
_AD |= {"dependencies": {"cost": ["costModel"]}}
_BANNER = extend(_AD, impressionId=TEXT, zoneId=TEXT, bannerId=TEXT)
_TARGET = TEXT | {"minLength": 1}
_NOT_EMPTY = {"minProperties": 1}

SCHEMAS |= single(
    SNOWPLOW,
    "ad_impression",
    "An advert was shown.",
    extend(_BANNER | _NOT_EMPTY, targetUrl=_TARGET),
)
SCHEMAS |= single(
    SNOWPLOW,
    "ad_click",
    "A visitor followed an advert.",
    extend(_BANNER, clickId=TEXT, targetUrl=Required(_TARGET)),
)
SCHEMAS |= single(
    SNOWPLOW,
    "ad_conversion",
    "An advert reached its goal.",
    extend(
        _AD | _NOT_EMPTY,
        conversionId=TEXT,
        category=TEXT,
        action=TEXT,
        property=TEXT,
        initialValue=_AMOUNT,
    ),
)
