"""A seeded mix of answers, Stops, kills, store faults and turns of the period, on both stores.

The provider keeps a bill of its own, token by token. It must never pass a budget by more than one
answer, and a 402 must mean that the bill, with what was estimated too high, has reached it.
"""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import date

import pytest

from gateway.auth.callers import Caller
from gateway.billing.account import budgets_of, counts_of
from gateway.billing.spend_tracker import HEARTBEAT_SECONDS, RESTORE_SECONDS, SILENCE_SECONDS
from gateway.billing.totals import periods_of, today
from gateway.model.errors import Code, GatewayError
from tests.billing.cluster import TOKEN_USD, asking, finish, key_with, used

pytestmark = pytest.mark.anyio

KEY = key_with(budget=(2, "day"), subject_budget=(3, "week"))
SUBJECTS = None, "ann", "bob", "cy"
TOKENS_PER_SECOND = 4000
UNSEEN_TOKENS = TOKENS_PER_SECOND * (HEARTBEAT_SECONDS + 1)
ROUNDING = 1e-6


class Simulation:
    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.answers = {}  # by process, the tasks of its answers
        self.outcomes = Counter()
        # By budget key.
        self.recent = set()
        self.billed = Counter()
        self.dearest_answer = defaultdict(float)
        self.overestimated = Counter()

    async def run(self):
        self.empty = await self.cluster.snapshot()
        for _ in range(3):
            await self.start_process()
        faults = [self.kill, self.outage, self.go_back, self.lose_replies] * 2
        self.random.shuffle(faults)
        for fault in self.lose_everything, *faults:
            self.cluster.clock.skip_to_before_midnight(3)
            self.recent = set()
            await self.traffic(4)
            await fault()
            await self.wait_for_answers()
            await self.check_totals(has_lost_writes=fault in (self.lose_everything, self.go_back))

    async def wait_for_answers(self):
        tasks = [task for tasks in self.answers.values() for task in tasks]
        while not all(task.done() for task in tasks):
            await self.cluster.pass_time(1, step=1)
        await asyncio.gather(*tasks)
        await self.cluster.pass_time(1)

    async def check_totals(self, has_lost_writes):
        current = periods_of(str(today(self.cluster.clock))).values()
        for key in self.recent:
            if key.period in current or not has_lost_writes:  # nobody restores a past period
                excess = await self.cluster.spent_usd(key) - self.billed[key]
                assert -ROUNDING <= excess <= self.overestimated[key] + ROUNDING, key

    async def lose_everything(self):
        await self.cluster.go_back_to(self.empty)
        await self.traffic(RESTORE_SECONDS + 3)

    async def start_process(self):
        process = await self.cluster.start()
        # Its first reservation, on a key of no interest, makes it known to the others.
        (await process.account(key_with(budget=(1e6, "month"))).reserve(asking(0))).release()
        self.answers[process] = []
        await self.cluster.pass_time(HEARTBEAT_SECONDS)

    async def traffic(self, seconds):
        for _ in range(seconds):
            for _ in range(self.random.choice([0, 0, 1, 1, 5])):
                process = self.random.choice(list(self.answers))
                self.answers[process].append(asyncio.create_task(self.answer(process)))
            await self.cluster.pass_time(1)

    async def kill(self):
        process = self.random.choice(list(self.answers))
        self.answers[process] += [asyncio.create_task(self.answer(process)) for _ in range(4)]
        await self.cluster.pass_time(self.random.choice([0.5, 1.5]))
        process.is_cut_off = True
        for task in self.answers.pop(process):
            if task.done():
                task.result()
            task.cancel()
        await self.start_process()
        await self.traffic(SILENCE_SECONDS + HEARTBEAT_SECONDS * 2)

    async def outage(self):
        self.cluster.is_store_away = True
        await self.traffic(self.random.choice([2, 12]))
        self.cluster.is_store_away = False
        await self.traffic(2)

    async def go_back(self):
        snapshot = await self.cluster.snapshot()
        await self.traffic(5)
        await self.cluster.go_back_to(snapshot)
        await self.traffic(RESTORE_SECONDS + 3)

    async def lose_replies(self):
        for _ in range(4):
            self.random.choice(list(self.answers)).loses_next_reply = True
            await self.traffic(1)
        await self.traffic(HEARTBEAT_SECONDS + 1)

    async def answer(self, process):
        choose, subject = self.random.choice, self.random.choice(SUBJECTS)
        input_usd, limit = choose([0.001, 0.01, 0.01, 0.3]), choose([1000, 64_000, 10**9])
        wanted, stop_at = choose([100, 500, 500, 3000, 20_000]), choose([None, None, 50, 6000])
        estimate = asking(
            limit,
            input_usd * 2,
            default_limit=32_000 if limit == 10**9 else None,
            opening_counts=counts_of(used(input_usd + UNSEEN_TOKENS * TOKEN_USD)),
        )
        account, budgets = process.account(KEY, subject), budgets_of(caller(subject))
        try:
            await account.open(estimate)
        except GatewayError as refusal:
            self.check_refusal(refusal, budgets)
            return
        reservation = await account.reserve(estimate)
        keys = {b.key_on(date.fromisoformat(reservation.day)): b.settings.usd for b in budgets}
        self.recent.update(keys)
        limit = reservation.max_tokens or limit
        written, cost = 0, input_usd
        reservation.follow(lambda: counts_of(used(cost + UNSEEN_TOKENS * TOKEN_USD)))
        try:
            self.bill(keys, input_usd, cost)
            while written < min(wanted, limit, stop_at or limit):
                await self.cluster.clock.sleep(1)
                tokens = min(TOKENS_PER_SECOND, wanted - written, limit - written)
                written, cost = written + tokens, cost + tokens * TOKEN_USD
                self.bill(keys, tokens * TOKEN_USD, cost)
        except asyncio.CancelledError:
            self.overestimated.update(dict.fromkeys(keys, UNSEEN_TOKENS * TOKEN_USD))
            self.outcomes["killed"] += 1
            raise
        is_stopped = written < min(wanted, limit)
        excess = min(200, limit - written) * TOKEN_USD if is_stopped else 0
        self.overestimated.update(dict.fromkeys(keys, excess))
        finish(account, reservation, cost + excess)
        self.outcomes["stopped" if is_stopped else "finished"] += 1

    def bill(self, keys, usd, answer_usd):
        for key, allowed in keys.items():
            self.billed[key] += usd
            self.dearest_answer[key] = max(self.dearest_answer[key], answer_usd)
            assert self.billed[key] <= allowed + self.dearest_answer[key] + ROUNDING, key

    def check_refusal(self, refusal, budgets):
        self.outcomes[refusal.code] += 1
        if refusal.code is not Code.BUDGET_EXCEEDED:
            assert refusal.retryable
            return
        keys = {budget.key_on(today(self.cluster.clock)): budget.settings.usd for budget in budgets}
        left = [usd - self.billed[key] - self.overestimated[key] for key, usd in keys.items()]
        assert min(left) <= ROUNDING


def caller(subject):
    return Caller("keys/team", "team", KEY, subject=subject)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))]
)
async def test_the_bill_stays_within_one_answer_and_402_means_spent(cluster, seed):
    random.seed(seed)  # for the pauses of those who wait
    simulation = Simulation(cluster, seed)

    await simulation.run()

    assert simulation.outcomes.keys() >= {"finished", "stopped", "killed", Code.BUDGET_EXCEEDED}
