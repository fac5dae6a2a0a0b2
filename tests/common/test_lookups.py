import asyncio

from roboco_common.lookups import SharedLookup


async def test_callers_share_a_call_but_never_one_that_began_before_they_asked():
    calls, began, may_end = [], asyncio.Event(), asyncio.Event()

    async def look_up(key):
        calls.append(key)
        number = len(calls)
        began.set()
        await may_end.wait()
        return number

    shared = SharedLookup(look_up)
    first = asyncio.create_task(shared("shop"))
    await began.wait()
    later = asyncio.gather(*[shared("shop") for _ in range(5)])
    may_end.set()

    assert (await first, await later, await shared("shop")) == (1, [2] * 5, 3)
