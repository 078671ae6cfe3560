"""Replacing a webhook's certificate with no refused request."""

from datetime import UTC, datetime, timedelta

from upwell.certificates import Certificates


def advanced(certificates, *, after=timedelta(), is_trusted=True):
    stored = Certificates.from_data(certificates.to_data())
    return stored.advanced("hook", "home", now=datetime.now(UTC) + after, is_trusted=is_trusted)


def test_a_successor_is_served_only_once_it_is_trusted_and_its_predecessor_stays_trusted():
    first = advanced(Certificates(b"", None))
    assert advanced(first, after=timedelta(days=244)) == first
    staged = advanced(first, after=timedelta(days=246))
    assert (staged.serving, staged.bundle.count(b"BEGIN"), first.bundle in staged.bundle) == (first.serving, 2, True)
    assert advanced(staged) == advanced(staged, after=timedelta(hours=1), is_trusted=False) == staged
    assert advanced(staged, after=timedelta(hours=1)) == Certificates(staged.bundle, staged.successor)


def test_a_certificate_that_has_expired_or_is_damaged_is_replaced_at_once():
    first = advanced(Certificates(b"", None))
    late = advanced(first, after=timedelta(days=366))
    assert (late.serving != first.serving, late.successor, first.bundle in late.bundle) == (True, None, False)
    for key in first.to_data():
        assert advanced(Certificates.from_data(first.to_data() | {key: "anVuaw=="})).serving not in (
            None,
            first.serving,
        )
