"""A pretrained fixture with a chat template, and rows as `snug inspect` shows them."""

from folders import END, START, FolderTest

TEMPLATE = """\
{% if tools %}{{ tools | tojson }}{% endif %}{{ mood }}
{%- for message in messages %}
{% if message.content == 'no' %}{{ raise_exception('Not that') }}{% endif %}
<|im_start|>{{ message.role }}
{{ message.content }}{{ message.tool_calls | tojson if message.tool_calls }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def turns(*contents, keys=("role", "content"), roles=("user", "assistant")):
    return [{keys[0]: roles[at % 2], keys[1]: text} for at, text in enumerate(contents)]


def shown(*contents, system=None, untrained=0):
    """How `inspect` shows these turns, with its line breaks left out."""
    text = rf"{START}system\n{system}{END}\n" if system else ""
    for at, content in enumerate(contents):
        turn = f"⟦{content}{END}⟧" if at % 2 and at >= untrained else content + END
        text += rf"{START}{'assistant' if at % 2 else 'user'}\n{turn}\n"
    return text


class ChatTest(FolderTest):
    def setUp(self):
        super().setUp()
        self.write("m/chat_template.jinja", TEMPLATE)
        splitter = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
        self.edit("tokenizer", pre_tokenizer=splitter)
        self.edit("config", max_position_embeddings=512)
        self.job["data"] = {"format": "jsonl", "path": "rows.jsonl"}

    def rows(self, *settings):
        """Each row's marked text."""
        words = [word for setting in settings for word in ("--set", setting)]
        out = self.command("inspect", self.write("run.json", self.job), "--rows", 99, *words).out
        samples = out.rpartition("Samples: ")[0].split("--- sample ")[1:]
        return [sample.partition("\n")[2].replace("\n", "") for sample in samples]

    def refuses(self, says, *settings):
        self.refused(self.job, *settings, says=says, verb="inspect")
