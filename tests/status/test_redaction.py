import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from upwell import Condition, Redactor
from upwell.status.outcome import stamp

VALUE = 'p@ss "wörd"/+?\\1'


def knowing(*values):
    redactor = Redactor()
    for value in values:
        redactor.add(value)
    return redactor


@pytest.mark.parametrize(
    "spelling",
    [
        VALUE,
        base64.b64encode(VALUE.encode()).decode(),
        base64.urlsafe_b64encode(VALUE.encode()).decode().rstrip("="),
        quote(VALUE, safe=""),
        quote_plus(VALUE),
        json.dumps(VALUE)[1:-1],
        json.dumps(VALUE, ensure_ascii=False)[1:-1],
        repr(VALUE)[1:-1],
        repr(VALUE.encode())[2:-1],
    ],
)
def test_a_value_is_hidden_however_it_is_spelt(spelling):
    assert knowing(VALUE).text(f"got <{spelling}> twice <{spelling}>") == "got <[secret]> twice <[secret]>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_is_hidden_inside_a_longer_base64_text(user):
    encoded = base64.b64encode(f"{user}:correct-horse-battery:x".encode()).decode()
    assert len(knowing("correct-horse-battery").text(encoded).replace("[secret]", "")) <= 12


def test_only_the_long_values_of_a_secret_are_hidden():
    redactor = Redactor()
    data = {"port": "5432", "password": "hunter2\n"}
    redactor.add_secret({"data": {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}})
    assert redactor.text("hunter2 on 5432") == "[secret] on 5432"


def test_overlapping_values_leave_no_part_behind():
    assert knowing("abcdefgh", "efghijkl").text("(abcdefghijkl)") == "([secret])"


@given(st.text("ab[secrt]:/@ ", max_size=30), st.sampled_from(["secret", "abab", "[sec"]))
def test_redacting_again_adds_no_marks(text, value):
    redactor = knowing(value)
    once = redactor.text(text)
    assert redactor.text(once).count("[secret]") <= once.count("[secret]") + once.count("@")
    assert value not in once.replace("[secret]", " ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://app:s3c@ret@db:5432/x", "postgres://[secret]@db:5432/x"),
        ("https://ghp_token@git.example/x.git", "https://[secret]@git.example/x.git"),
        ("amqp://app:a/b@mq", "amqp://[secret]@mq"),
        ("GET /x?a=1&access_token=abc&b=2", "GET /x?a=1&access_token=[secret]&b=2"),
        ("host=db password=abc user=app", "host=db password=[secret] user=app"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer [secret]"),
        ("{'authorization': 'Basic YTpi'}", "{'authorization': 'Basic [secret]'}"),
        ("map[X-Api-Key:[abc123]]", "map[X-Api-Key:[[secret]]]"),
        ("Cookie: sid=1; theme=dark", "Cookie: [secret]"),
    ],
)
def test_credentials_in_urls_and_headers_are_hidden(text, expected):
    assert Redactor().text(text) == expected
    assert Redactor().text(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@git.example/x.git",
        "oci://registry.example:5000/app@sha256:abc",
        "see https://example.com/@someone",
        "authorization: denied by policy",
        "the bearer token has expired",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text


def test_a_condition_whose_message_is_json_still_parses():
    message = json.dumps({"reason": "X", "message": 'the reason is "password=abc"'})
    condition = Condition(type="Issues", status="True", message=message)
    stamped = stamp(condition, generation=1, since="now", redactor=knowing("reason"))
    assert json.loads(stamped.message) == {"reason": "X", "message": 'the [secret] is "password=[secret]"'}
