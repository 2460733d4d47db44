"""Adobe Analytics data feeds, into the lake."""

from piste.adobe.daily import report
from piste.adobe.feed import Feed
from piste.adobe.inspection import inspect
from piste.adobe.loader import Outcome, State, load

__all__ = ["Feed", "Outcome", "State", "inspect", "load", "report"]
