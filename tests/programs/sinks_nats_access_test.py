"""Addresses, credentials and TLS. No output may show a secret."""

import base64
import json
import logging
import os
import ssl
import subprocess
import time
from contextlib import contextmanager

from sinks_nats_relay import Relay
from sinks_nats_support import NatsTest
from sinks_support import eventually, np
from support import main, require, run

nkeys = require("nkeys")
SECRET = "s3cr3t"
logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns at each close of nats-py's TLS.


def key_pair(prefix):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), prefix)))


def token(issuer, subject, claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    body = {"iat": int(time.time()), "nats": {"version": 2, **claims}}
    body |= {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in [head, body])
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


class Access(NatsTest):
    def check(self, url, status=0, said="", **variables):
        result = run("stream_demo", "--count=3", f"--output={url}", env=os.environ | variables)
        self.expect(result, status, said)
        self.assertNotIn(SECRET, result.stdout + result.stderr)
        if status == 0:
            self.assertRegex(result.stdout, "stored +3 in ")

    def test_a_bad_address_is_explained_and_not_shown(self):
        for url, said in [
            (f"http://u:{SECRET}@localhost/x", "starts with neither"),
            (f"nats:/u:{SECRET}@localhost/x", "must be NAME.npy or nats://"),
            (f"nats://u:{SECRET}@localhost", "has no subject"),
            (f"nats://u:{SECRET}/x", "has a port that is not"),
            ("nats://localhost:65536/x", "has a port that is not"),
            (f"nats://u:{SECRET}@a,nats://u:{SECRET}@b/x", "repeats its scheme"),
            (f"nats://u:{SECRET}@/x", "has no valid host"),
            (f"nats://u:{SECRET}%@localhost/x", "is no escape"),
            *[(f"nats://localhost/{x}", "needs a subject") for x in ["a.*", "a..b", "a b", "a/b"]],
            ("nats://localhost/?domain=hub", "needs a subject"),
            (f"nats://localhost/x?password={SECRET}", "may set only domain"),
            ("nats://localhost/x?", "may set only domain"),
            ("nats://localhost/x?domain=a&domain=b", "each once"),
            *[(f"nats://localhost/x?domain{x}", "needs a domain") for x in ["", "=a.b", "=*"]],
            ("nats://localhost/x?domain=a&inbox_prefix=a.", "needs an inbox_prefix"),
            ("nats://localhost/x?prepare_stream=0", "needs true or false"),
        ]:
            self.check(url, 2, said)
        url = f"nats://u:{SECRET}@localhost/x"
        for misplaced in [
            ["stream_demo", url],
            ["stream_demo", f"--outptu={url}"],
            ["stream_anomaly", url],
        ]:
            result = run(*misplaced)
            self.expect(result, 2, "nats://***@localhost")
            self.assertNotIn(SECRET, result.stderr)

    def test_a_password(self):
        password = f"{SECRET}/@:%"
        host = self.server(f'authorization {{user: ada, password: "{password}"}}').host
        self.check(f"nats://ada:{password}25@{host}/x")
        self.check(f"nats://{host}/x", NATS_USER="ada", NATS_PASSWORD=password)
        self.check(f"nats://ada:{SECRET}@{host}/x", 1, "Authorization Violation")
        self.check(f"nats://{host}/x", 1, "Authorization Violation")

    def test_a_token(self):
        host = self.server(f"authorization {{token: {SECRET}}}").host
        self.check(f"nats://{SECRET}@{host}/x")
        self.check(f"nats://{host}/x", NATS_TOKEN=SECRET)
        self.check(f"nats://{host}/x", 1, "Authorization Violation", NATS_TOKEN=SECRET + "x")

    def test_a_credentials_file(self):
        operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
        account, system = (key_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
        free = dict.fromkeys(["subs", "data", "payload"], -1)
        limits = free | dict.fromkeys(["conn", "disk_storage", "streams"], -1)
        accounts = {
            account.public_key.decode(): token(
                operator, account, {"type": "account", "limits": limits}
            ),
            system.public_key.decode(): token(operator, system, {"type": "account"}),
        }
        server = self.server(
            f'operator: "{token(operator, operator, {"type": "operator"})}"\n'
            f"system_account: {system.public_key.decode()}\n"
            f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts, indent=1)}\n"
        )
        parts = [
            ("NATS USER JWT", token(account, user, {"type": "user", **free})),
            ("USER NKEY SEED", user.seed.decode()),
        ]
        file = self.folder / "user.creds"
        file.write_text(
            "".join(f"-----BEGIN {a}-----\n{b}\n------END {a}------\n\n" for a, b in parts)
        )
        self.check(f"{server.url}/x", NATS_CREDS=str(file))
        self.check(f"{server.url}/x", 1, "Authorization Violation")
        self.check(f"{server.url}/x", 1, "the file that NATS_CREDS names", NATS_CREDS=SECRET)

    def certificate(self, name, host):
        """It is its own authority."""
        certificate, key = (str(self.folder / f"{name}.{end}") for end in ["pem", "key"])
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={host}"]
        files = ["-out", certificate, "-keyout", key]
        subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
        return certificate, key

    def test_tls_checks_both_sides(self):
        ours, our_key = self.certificate("server", "DNS:localhost")
        theirs, their_key = self.certificate("client", "DNS:client.invalid")
        tls = f'cert_file: "{ours}", key_file: "{our_key}", ca_file: "{theirs}", verify: true'
        server = self.server(f"tls {{{tls}}}")
        url = f"tls://localhost:{server.port}/x"
        client = {"NATS_CERT": theirs, "NATS_KEY": their_key}
        self.check(url, NATS_CA=ours, **client)
        self.check(url, 1, "cannot publish", NATS_CA=ours)
        self.check(url, 1, "self-signed certificate", **client)
        self.check(f"tls://{server.host}/x", 1, "mismatch", NATS_CA=ours, **client)
        self.check(url, 2, "set both NATS_CERT and NATS_KEY", NATS_CERT=theirs)

    def test_tls_never_falls_back_to_plain_text(self):
        self.check(f"tls://{self.server().host}/x", 1, "Secure Connection not available")

    def tls_server(self):
        certificate, key = self.certificate("server", "DNS:localhost")
        tls = f'cert_file: "{certificate}", key_file: "{key}"'
        server = self.server(f"tls {{{tls}}}")
        server.tls = ssl.create_default_context(cafile=certificate)
        os.environ["NATS_CA"] = certificate
        self.addCleanup(os.environ.pop, "NATS_CA")
        server.add_stream("found")
        return server

    @contextmanager
    def searching_over_tls(self, server, port, *flags):
        """Once its first record is stored."""
        with self.searching(f"tls://localhost:{port}/found", *flags) as process:
            self.send(process, "x")
            eventually(lambda: server.state("found").messages == 1)
            yield process

    def test_tls_loses_and_doubles_nothing_across_a_restart(self):
        burst = 1500000
        server = self.tls_server()
        with self.searching_over_tls(server, server.port) as process:
            self.send(process, "x" * burst)
            eventually(lambda: server.state("found").bytes > 1 << 20)
            server.kill()
            server.start()
            _, errors = process.communicate("x" * burst, timeout=200)
            self.assertEqual(process.returncode, 0, errors)
        [offsets] = self.read(server, "found").values()
        np.testing.assert_array_equal(np.sort(offsets), np.arange(2 * burst + 1))

    def test_tls_gives_up_on_a_server_that_stops_reading(self):
        server = self.tls_server()
        with self.searching_over_tls(server, server.port, "--output-timeout=2") as process:
            server.freeze()
            _, errors = process.communicate("x" * 3000000, timeout=60)  # More than a socket holds.
            self.assertEqual(process.returncode, 1, errors)
            self.assertIn("no acknowledgement came for 2 s", errors)

    def test_a_peer_that_is_silent_in_the_handshake_fails_the_start(self):
        with Relay(self.tls_server()) as relay:
            relay.mute = True
            result = run(
                "stream_demo", "--output-timeout=1", f"--output=tls://localhost:{relay.port}/x"
            )
        self.expect(result, 1, "the server does not answer")

    def test_a_peer_that_is_silent_in_a_later_handshake_fails_the_run_after_the_timeout(self):
        server = self.tls_server()
        with (
            Relay(server) as relay,
            self.searching_over_tls(server, relay.port, "--output-timeout=1") as process,
        ):
            relay.mute = True
            relay.cut()
            _, errors = process.communicate("x", timeout=60)
        self.assertIn("no acknowledgement came for 1 s; the server does not answer", errors)

    def test_a_silent_handshake_does_not_hold_up_the_next_one(self):
        server = self.tls_server()
        with (
            Relay(server) as relay,
            self.searching_over_tls(server, relay.port, "--output-timeout=8") as process,
        ):
            relay.mute = True
            relay.cut()
            self.send(process, "x")
            eventually(lambda: relay.muted)
            relay.mute = False
            self.finish(process)
        self.check_once_each(server.messages("found"), 2)


if __name__ == "__main__":
    main()
