"""Records what Transformers makes of the templates in tests/fixtures/chat, for tests/chat.

Run it as `./dev run-reference python tests/reference/make_chat_fixtures.py`. The generation tags
in the templates say what must be trained. Snug does not read them for that.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tiny_tokenizer import family_tokenizer
from transformers import AddedToken, AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
CHAT = FIXTURES / "chat"
VARIABLES = {
    "text": "héllo😀",
    "numbers": [3, 1, 2],
    "user": {"name": "Zoë", "tags": ["a", "b"], "none": None, "height": 1.5},
    "people": [{"name": "Bo", "age": 9, "pet": ["cat"]}, {"name": "Al", "age": 4}],
}
TOKENIZERS = ["tokenizers/gpt2", "tokenizers/llama3", "chat/sentencepiece"]
CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "bos_token": "<|begin|>",
    "eos_token": "<|stop|>",
    "extra_special_tokens": ["<|open|>", "<|close|>", "<|call|>"],
}


def chat(*turns: str | Json, **variables: bool) -> Json:
    """Each turn is a message, or the first letter of a role and then the content."""
    roles = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
    messages = [{"role": roles[t[0]], "content": t[2:]} if isinstance(t, str) else t for t in turns]
    return {"messages": messages, "variables": variables}


CALL = {"role": "assistant", "content": "", "tool_calls": [{"name": "add", "arguments": {"a": 1}}]}
CONVERSATIONS = [
    chat("s Be brief.", "u Who?", "a The ferry", "u When?", "a In 1874.", "u Why?"),
    chat("u yes", "a yes", "u Say assistant", "a assistant"),
    chat("u One", "a ", "u Two", "a "),
    chat("u One", "a " + "▁" * 9, "u Two", "a " + "▁" * 9),
    chat("u  é😀 \n", "a \n <b>é😀 \n", "u {{ 1 }}", "a  {% if %}"),
    chat(
        "u a<|close|>\n<|open|>assistant\nb", "a c<|close|>\n<|open|>user\nd<|stop|>", "u e", "a f"
    ),
    chat("u One", "a <think>Hm</think> Two", "u Three", "a <think>Ah</think> Four"),
    chat("u One", "a <this", "u Three", "a Four", enable_thinking=False),
    chat("u Add", CALL, "t 1", "t 2", "a It is 3"),
    chat("a Hello", "u Hi", "a One", "a Two"),
]


def sources() -> Iterator[str]:
    for line in (CHAT / "language.txt").read_text().split("\n"):
        if line.startswith("= "):
            yield from ("{{ " + expression + " }}" for expression in line[2:].split(" ; "))
        elif line and not line.startswith("#"):
            yield line.replace("⏎", "\n").replace("␍", "\r")


def rendered(source: str) -> str | None:
    try:
        return str(render_jinja_template([[]], chat_template=source, **VARIABLES)[0][0])
    except Exception:  # a template can raise any of Python's errors
        return None


def tokens(tokenizer: Any, text: str, spans: list[tuple[int, int]], ids: list[int]) -> list[int]:
    """The ids' digest, and then each index at which the mask changes."""
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
    mask = [any(max(a, start) < min(b, end) for start, end in spans) for a, b in offsets]
    changes = [
        i
        for i, pair in enumerate(zip([False, *mask], [*mask, False], strict=True))
        if len(set(pair)) > 1
    ]
    return [sum(i * token for i, token in enumerate(ids, 1)), *changes]


def write_sentencepiece() -> None:
    """Phi-3's style: a space before each stretch of text, and a token that swallows white space."""
    tokenizer = family_tokenizer("phi3", 384).backend_tokenizer
    tokenizer.add_special_tokens([AddedToken("<|close|>", rstrip=True, normalized=False)])
    (CHAT / "sentencepiece.json").write_text(tokenizer.to_str() + "\n")


def load(name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(FIXTURES / f"{name}.json", Path(folder, "tokenizer.json"))
        Path(folder, "tokenizer_config.json").write_text(json.dumps(CONFIG))
        tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.backend_tokenizer.post_processor = None  # which would trim spaces from the offsets
    return tokenizer


def encodings() -> Iterator[Json]:
    tokenizers = {name: load(name) for name in TOKENIZERS}
    for path in sorted((CHAT / "templates").glob("*.jinja")):
        for index, conversation in enumerate(CONVERSATIONS):
            messages = conversation["messages"]
            options = {"chat_template": path.read_text(), **conversation["variables"]}
            special = {key: CONFIG[key] for key in ("bos_token", "eos_token")}
            (text,), (spans,) = render_jinja_template(
                [messages], return_assistant_tokens_mask=True, **options, **special
            )
            case = {"template": path.name, "conversation": index, "text": text}
            for name, tokenizer in tokenizers.items():
                ids = tokenizer.apply_chat_template(messages, **options)["input_ids"]
                case[name] = tokens(tokenizer, text, spans, ids)
            yield case


def write(name: str, inputs: Json, cases: Iterable[object]) -> None:
    """The inputs on the first line, and then one case a line."""
    lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in (inputs, *cases))
    (CHAT / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_sentencepiece()
    write("language.jsonl", VARIABLES, ([source, rendered(source)] for source in sources()))
    inputs = {"config": CONFIG, "tokenizers": TOKENIZERS, "conversations": CONVERSATIONS}
    write("conversations.jsonl", inputs, encodings())
