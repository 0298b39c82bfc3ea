"""The labelled set: where people keep credentials, and what only looks like one. A model wrote and labelled it.

The part in `unseen_*.txt` was written without sight of the rules, and no rule is changed for one of those cases.
`python -m tests.secrets.labelled.cases` prints the rates, and the mistakes on the other cases.
"""

import base64
import random
import re
import string
import uuid
from pathlib import Path
from typing import NamedTuple

import yaml

from gateway.masking.masks import Masks
from gateway.masking.spots import REDACTED
from gateway.model.kubernetes.objects import strings
from gateway.model.mask_rules import MaskRules

_FOLDER = Path(__file__).parent
_SLOT = re.compile("«(\\w+)»")
_ALNUM = string.ascii_letters + string.digits
# Put together here, so that no scanner takes this folder for a leak.
_LABELS = {
    kind: f"{algorithm}PRIVATE" + " KEY"
    for kind, algorithm in {"rsa": "RSA ", "ec": "EC ", "ssh": "OPENSSH ", "pkcs8": ""}.items()
}


def shipped_masks():
    return Masks(MaskRules(**yaml.safe_load((_FOLDER.parents[2] / "policies/redaction/data.yaml").read_text())))


def invented(kind, draw):
    def some(count, alphabet=_ALNUM):
        return "".join(draw.choices(alphabet, k=count))

    def word():
        return draw.choice(["maple", "otter", "quartz", "harbour", "violet", "tundra", "falcon"])

    makers = {
        "word": lambda: word() + word(),
        "phrase": lambda: " ".join(word() for _ in range(4)),
        "password": lambda: word().title() + draw.choice("_-!.") + some(6) + some(1, string.digits),
        "symbols": lambda: some(4) + some(3, "!@#%^*+=?~") + some(5) + some(2, "()&$/:") + some(4),
        "digits": lambda: some(8, string.digits),
        "alnum": lambda: some(32),
        "hex": lambda: some(40, "0123456789abcdef"),
        "HEX": lambda: some(40, "0123456789ABCDEF"),
        "uuid": lambda: str(uuid.UUID(int=draw.getrandbits(128))),
        "base64": lambda: base64.b64encode(draw.randbytes(32)).decode(),
        "pem": lambda: "\n".join([some(64, _ALNUM + "+/"), some(64, _ALNUM + "+/"), some(22) + "=="]),
        "pem64": lambda: base64.b64encode(f"-----BEGIN {_LABELS['rsa']}-----\n{some(90)}".encode()).decode(),
        "jwt": lambda: ".".join(["ey" + "J" + some(30), "ey" + "J" + some(60), some(43)]),
        "bcrypt": lambda: "$2" + "y$10$" + some(53),
        "bootstrap": lambda: (some(6) + "." + some(16)).lower(),
        "hook": lambda: f"T{some(8).upper()}/B{some(8).upper()}/{some(24)}",
        "aws": lambda: "AK" + "IA" + some(16).upper(),
        "github": lambda: "gh" + "p_" + some(36),
        "gitlab": lambda: "gl" + "pat-" + some(20),
        "google": lambda: "AI" + "za" + some(35),
        "npm": lambda: "np" + "m_" + some(36),
        "openai": lambda: "s" + "k-proj-" + some(48),
        "sendgrid": lambda: "S" + "G." + some(22) + "." + some(43),
        "slack": lambda: "xo" + "xb-" + some(12, string.digits) + "-" + some(13, string.digits) + "-" + some(24),
        "stripe": lambda: "s" + "k_li" + "ve_" + some(24),
        "vault": lambda: "hv" + "s." + some(24),
    }
    return makers[kind]()


class Case(NamedTuple):
    line: str
    obj: dict
    expected: dict
    """With exactly its secrets masked."""
    secrets: list[str]

    def shown(self, masks):
        if "log" in self.obj:
            return {"log": masks.text(self.obj["log"])}
        return masks.hidden(self.obj, ("", "ConfigMap") if "data" in self.obj else ("example.com", "Thing"))

    def is_found(self, masks):
        """No five characters in a row of any secret are left."""
        shown, kept = ("\n".join(strings(obj)) for obj in (self.shown(masks), self.expected))
        pieces = (secret[start : start + 5] for secret in self.secrets for start in range(len(secret) - 4))
        return not any(piece in shown and piece not in kept for piece in pieces)

    def is_exact(self, masks):
        return self.shown(masks) == self.expected


def _placed(place, name, text):
    match place:
        case "env":
            return {"spec": {"env": [{"name": name, "value": text}]}}
        case "pair":
            return {"spec": {"parameters": [{"name": name, "value": text}]}}
        case "args":
            return {"spec": {"args": text.split("¦")}}
        case "file":
            return {"data": {name: text}}
        case "annotation":
            return {"metadata": {"annotations": {name: text}}}
        case "log":
            return {"log": f"starting\n{text}\ndone\n"}
    for key in reversed(name.split(".")):
        text = {key: text}
    return text


def _case(line, has_secrets):
    place, name, template = line.replace("⏎", "\n").split(" | ", 2)
    template = _SLOT.sub(lambda slot: _LABELS.get(slot[1], slot[0]), template)
    draw = random.Random(line)
    values = [invented(kind, draw) for kind in _SLOT.findall(template)]
    rest = iter(values)
    obj = _placed(place, name, _SLOT.sub(lambda _: next(rest), template))
    if not has_secrets:
        return Case(line, obj, obj, [])
    return Case(line, obj, _placed(place, name, _SLOT.sub(REDACTED, template)), values)


def _cases(name, has_secrets):
    return [_case(line, has_secrets) for line in (_FOLDER / name).read_text().splitlines()[1:]]


def mistakes(masks, *, unseen):
    """For each kind of mistake: the cases that have it, and how many could."""
    prefix = "unseen_" * unseen
    secrets, harmless = _cases(f"{prefix}secrets.txt", True), _cases(f"{prefix}harmless.txt", False)
    found = [case for case in secrets if case.is_found(masks)]
    return {
        "missed": ([case for case in secrets if case not in found], len(secrets)),
        "wrongly masked": ([case for case in harmless if not case.is_exact(masks)], len(harmless)),
        "found, but not exactly": ([case for case in found if not case.is_exact(masks)], len(found)),
    }


if __name__ == "__main__":
    for unseen in (False, True):
        for kind, (cases, total) in mistakes(shipped_masks(), unseen=unseen).items():
            print(f"{'Unseen' if unseen else 'Seen'}, {kind}: {len(cases)} of {total}")
            for case in () if unseen else cases:
                print(f"    {case.line}\n        {case.shown(shipped_masks())}")
