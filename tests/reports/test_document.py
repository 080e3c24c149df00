"""One document in each format. A user's text must stay text wherever a block can hold it."""

import re

from lxml import html

from ordsvm._reports import document
from ordsvm._reports.document import Commands, Group, Image, Paragraph, Styled, TextTable

NAME = '<b x="1">*50%_$\x1b'
SPELT_OUT = NAME.replace("\x1b", r"\x1b")
BLOCKS = [
    NAME,
    Commands(NAME, []),
    document.section(
        "all",
        NAME,
        Paragraph(NAME, " ", document.strong(NAME)),
        document.bullets([NAME]),
        Group([Styled(NAME, "figcaption", tooltip=NAME), Image("data:,", NAME)], "figure"),
        TextTable(NAME, [NAME, "n"], [[NAME, Styled("1", tooltip=NAME, shade=0.5)]], NAME),
    ),
]
N_SHOWN = 11  # HTML shows the name this often. The other formats add the image's description.


def test_a_name_stays_text_in_html():
    for markup in document.as_html(BLOCKS), document.as_page(NAME, BLOCKS):
        body = html.document_fromstring(markup).body
        assert body.text_content().count(SPELT_OUT) == N_SHOWN
        assert not body.xpath("//b | //*[@x]")
        assert set(body.xpath("//@title | //@alt")) == {SPELT_OUT}


def test_a_name_stays_text_in_the_other_formats():
    assert document.as_text(BLOCKS).count(SPELT_OUT) == N_SHOWN + 1
    markdown = document.as_markdown(BLOCKS)
    assert markdown.count(r'\<b x="1"\>\*50%\_\$\\x1b') == N_SHOWN + 1
    latex = document.as_latex(BLOCKS)
    assert latex.count(r"{*}50\%\_\$\textbackslash{}x1b") == N_SHOWN + 1
    assert not re.search("[<>\x1b]", latex)
