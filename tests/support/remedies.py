"""Random inputs often have an empty group or a huge total, which the defaults refuse."""

import re

from reference import FILL


def remedied(function, *args, **keywords):
    """The call as it is or, if that is refused, with the `dtype` or `fill` that it asks for.

    The reference expects FILL wherever a result cannot be NaN, so an invented number still fails.
    """
    try:
        return function(*args, **keywords)
    except OverflowError as error:
        asked = re.search(r"does not fit in (\w+)\.", str(error))
        if not asked or keywords.get("dtype") is not None:
            raise
        remedy = {"dtype": asked[1]}
    except ValueError as error:
        if "Pass fill=" not in str(error) or keywords.get("fill") is not None:
            raise
        remedy = {"fill": FILL}
    return remedied(function, *args, **keywords | remedy)
