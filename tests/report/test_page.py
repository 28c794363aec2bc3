import pytest

from oncourse.report import page, wording

HOSTILE = '</title><script>alert("x")</script> & {{ 1 }}'


def test_users_text_stays_text_in_a_page():
    template = (
        "{% extends 'base.html' %}"
        "{% block title %}{{ name }}{% endblock %}{% block content %}<p>{{ name }}</p>{% endblock %}"
    )
    html = page.environment().from_string(template).render(name=HOSTILE)
    assert "<script" not in html
    assert html.count("&lt;/title&gt;&lt;script&gt;") == 2
    assert html.count("medical device") == 1
    assert "://" not in html


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (wording.number(-1234.56), "−1,235"),
        (wording.number(0.012345), "0.0123"),
        (wording.number(None), "–"),
        (wording.signed(-0.001, 1), "0.0"),
        (wording.signed(0.26, 1), "+0.3"),
        (wording.percent(0.004), "<1%"),
        (wording.percent(0.996), ">99%"),
        (wording.percent(1.0), "100%"),
        (wording.count(1, "patient"), "1 patient"),
        (wording.count(1200, "patient"), "1,200 patients"),
        (wording.listed("abc"), "a, b and c"),
    ],
)
def test_numbers_read_well(text, expected):
    assert text == expected
