"""When a retry may take a new id. A stand-in answers, since no server does so on demand."""

import itertools

from sinks_nats_relay import Relay
from sinks_nats_support import NatsTest
from sinks_support import VALUE, eventually, np
from support import main, run


def error(code, number, description):
    return {"error": {"code": code, "err_code": number, "description": description}}


FULL = error(503, 10077, "maximum bytes exceeded")
CLOSED = error(503, 10077, "store is closed")
QUOTA = error(400, 10002, "resource limits exceeded for account")
HELD = error(409, 10158, "duplicate message id is in process")
HELD_ON_2_10 = {"seq": 0, "duplicate": True}
STORED = {"seq": 1}
CUT = "the connection ends before the answer"
SILENCE = "the server answers nothing, not even a ping"


class Ids(NatsTest):
    def setUp(self):
        super().setUp()
        self.broker = self.server(jetstream=False)

    def revisions(self, *script):
        """One message meets these answers in turn. Gives how often its id had changed at each."""
        ids = []

        def answer(message):
            ids.append(message.headers["Nats-Msg-Id"])
            step = script[len(ids) - 1]
            if step is CUT:
                relay.cut()
            relay.deaf = step is SILENCE
            return step if isinstance(step, dict) else None

        with (
            Relay(self.broker) as relay,
            self.broker.answering("x.0", answer),
            self.searching(f"{relay.url}/x?prepare_stream=false", "--output-timeout=12") as process,
        ):
            self.send(process, "x")
            if SILENCE in script:
                eventually(lambda: relay.deaf and len(relay.producers) > 1)
                relay.deaf = False
            self.finish(process)
        return [int(name.removeprefix(ids[0]).removeprefix(".r") or 0) for name in ids]

    def test_an_id_stays_where_a_full_stream_forgets_it(self):
        self.assertEqual(self.revisions(FULL, QUOTA, FULL, STORED), [0, 0, 0, 0])

    def test_an_id_changes_where_a_full_stream_holds_on_to_it(self):
        for held in [HELD, HELD_ON_2_10]:
            self.assertEqual(self.revisions(FULL, held, FULL, STORED), [0, 0, 1, 2])

    def test_an_id_stays_while_an_earlier_try_may_yet_be_stored(self):
        for doubt in [CUT, CLOSED]:
            self.assertEqual(self.revisions(FULL, doubt, HELD, STORED), [0, 0, 0, 0])
        self.assertEqual(self.revisions(FULL, HELD, CUT, HELD, STORED), [0, 0, 1, 1, 1])

    def test_a_later_refusal_accounts_for_a_try_whose_answer_was_lost(self):
        self.assertEqual(self.revisions(CUT, FULL, HELD, STORED), [0, 0, 0, 1])

    def test_nothing_accounts_for_a_try_that_a_silent_server_may_still_read(self):
        self.assertEqual(self.revisions(SILENCE, FULL, HELD, STORED), [0, 0, 0, 0])

    def test_a_whole_window_of_held_ids_is_stored_once_and_in_order(self):
        places, stored, returns = {}, [], itertools.count(1)
        room = 3

        def answer(message):
            nonlocal room
            name = message.headers["Nats-Msg-Id"]
            if name in places:
                return {"seq": places[name], "duplicate": True}
            places[name] = 0
            if len(stored) == room:
                first = int(message.headers["Hoststream-Sequence"])
                if first == sum(map(len, stored)) // 16 and next(returns) == 3:
                    room = None
                return FULL
            stored.append(message.data)
            places[name] = len(stored)
            return {"seq": len(stored)}

        with self.broker.answering("x.0", answer):
            output = f"--output={self.broker.url}/x?prepare_stream=false"
            self.expect(run("stream_demo", "--count=200000", output), 0)
        values = np.frombuffer(b"".join(stored), VALUE)
        self.assertEqual(len(values), 200000)
        self.check_values(values)


if __name__ == "__main__":
    main()
