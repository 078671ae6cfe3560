from upwell import Redactor
from upwell.runtime.telemetry.secrets import KnownSecrets


def test_the_secrets_of_objects_that_are_gone_are_forgotten_in_the_end_and_no_others():
    known, kept = KnownSecrets(), Redactor()
    for value in ("kept-for-good", "密码"):
        kept.add(value)
        known.add(value.encode(), kept)
    for number in range(5000):
        known.add(f"token-{number:04}".encode(), Redactor())
    assert known.text("kept-for-good 密码 token-0000 token-4999") == "[secret] [secret] token-0000 [secret]"
