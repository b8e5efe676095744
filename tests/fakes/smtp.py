"""A loopback mail server that asks for a password."""

import socket
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

PASSWORD = "planted-mail-password"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class FakeSmtp:
    """`mails` are parsed messages. While `down`, each is refused for now."""

    def __init__(self):
        self.mails, self.recipients, self.down = [], [], False
        port = free_port()
        self.url = (
            f"mailto://bot:{PASSWORD}@127.0.0.1:{port}?smtp=127.0.0.1&from=bot@example.com&to=me@example.com"
        )
        self._server = Controller(
            self,
            hostname="127.0.0.1",
            port=port,
            server_hostname="localhost",
            auth_require_tls=False,
            authenticator=lambda *args: AuthResult(
                success=args[-1].password == PASSWORD.encode(), handled=False
            ),
        )

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        if self.down:
            return "451 Try again later"
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"
