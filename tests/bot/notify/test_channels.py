import pytest

from bot.errors import UsageError
from bot.notify.channels import Apprise

REST = "@127.0.0.1:2525?from=me@example.org&to=me@example.org"


@pytest.mark.parametrize("login", ["me@example.org:secret", "me:sec/ret"])
@pytest.mark.parametrize("server", ["", "&smtp=127.0.0.1"])
def test_a_mail_url_that_can_never_send_is_refused_until_it_is_escaped(login, server):
    with pytest.raises(UsageError, match="%40 for any @") as refusal:
        Apprise("email", f"mailtos://{login}{REST}{server}").check()
    assert login not in str(refusal.value)
    Apprise("email", f"mailtos://{login.replace('@', '%40').replace('/', '%2F')}{REST}{server}").check()
