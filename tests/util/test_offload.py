import asyncio
import threading

from gateway.util.offload import offload_if_large


def test_a_coding_agents_request_does_not_wait_behind_a_huge_one():
    may_finish = threading.Event()

    async def scenario():
        huge = asyncio.create_task(offload_if_large(30_000_000, lambda: may_finish.wait(20)))
        await asyncio.sleep(0)
        await offload_if_large(500_000, may_finish.set)
        return await huge

    assert asyncio.run(scenario())
