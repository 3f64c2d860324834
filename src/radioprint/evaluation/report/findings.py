"""What the figures say, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from radioprint.evaluation.runs import Run
from radioprint.evaluation.summary import Row
from radioprint.model.pipeline import DEFAULT_FALSE_REJECT, DEFAULT_FRAMES

_HELD_OUT = {
    "recordings": "Whole recordings were held out, since no session could be.",
    "stretches": "Separated stretches of time were held out, since some devices have only one recording.",
    "given": "The captures were tested as given; nothing says that they come from a new session.",
}


def describe_protocol(runs: Sequence[Run], setup: Mapping[str, Any]) -> str:
    draws, sentences = len(setup["test_sessions"]), []
    sentences.append(
        f"{len(runs[0].known)} known and {len(runs[0].unknown)} unknown devices, in {draws} draw{'s' * (draws > 1)}."
    )
    tested = dict.fromkeys(", ".join(map(str, sessions)) for sessions in setup["test_sessions"])
    sentences.append(_HELD_OUT.get(setup["held_out"], f"Whole sessions were held out: {'; '.join(tested)}."))
    if setup.get("pooled"):
        sentences.append("Held-out captures of the training sessions are pooled with them.")
    count, unit = (setup["fuse"] or DEFAULT_FRAMES, "frame") if setup["kind"] == "csi" else (setup["fuse"], "window")
    fused = {None: "one transmission, up to a second", 1: f"one {unit}"}.get(count, f"up to {count} {unit}s")
    sentences.append(f"A decision takes {fused}.")
    caps = [f"{setup[name]} {name}" for name in ("epochs", "steps") if setup.get(name)]
    if caps:
        sentences.append(f"Each network trained for at most {' or '.join(caps)}.")
    return " ".join(sentences)


def findings(runs: Sequence[Run], rows: Sequence[Row], setup: Mapping[str, Any]) -> list[str]:
    lines = []
    if trained_on := setup.get("trained_on"):
        lines.append(
            f"The model was trained on {len(trained_on)} of these recordings (such as {trained_on[0]}), so figures "
            "that include them are too good. Evaluate on other recordings."
        )
    overall = [row for row in rows if row["breakdown"] == "overall"]
    key = next((name for name in ("oscr", "closed_accuracy") if any(row[name] is not None for row in overall)), None)
    if key:
        ranked = sorted((row for row in overall if row[key] is not None), key=lambda row: -row[key])
        own = {(row["breakdown"], row["value"]): row for row in rows if row["method"] == ranked[0]["method"]}
        lines += [*_standing(ranked, key), *_gap(own, key, setup), *_frequency(own), *_promise(own, setup)]
    elif overall:
        accepted = overall[0]["false_accepts"] or 0
        lines.append(
            f"None of these devices is known to the model. It gave a name to {accepted:.1%} of their decisions."
        )
    if failed := [f"{run.method} (draw {run.draw + 1})" for run in runs if run.error is not None]:
        lines.append(f"Failed, and left out of the figures: {', '.join(failed)}.")
    return lines


def _standing(ranked: Sequence[Row], key: str) -> list[str]:
    top, name = ranked[0], "OSCR" if key == "oscr" else "closed-set accuracy"
    line = f"{top['method']} picks the right known radio in {top['closed_accuracy']:.1%} of decisions"
    if key == "oscr":
        line += f", and tells known from unknown with AUROC {top['auroc']:.3f} (OSCR {top['oscr']:.3f})."
    else:
        line += ". There are no unknown devices here, so there is no AUROC, and nothing is known of strangers."
    if len(ranked) == 1:
        return [line]
    lead, spread = top[key] - ranked[1][key], max(row[f"{key}_sd"] or 0 for row in ranked[:2])
    verdict = "more than" if lead > spread else "within"
    doubt = f", {verdict} the spread over draws" if top["draws"] > 1 else "; one draw cannot say if that is chance"
    return [
        line,
        f"That is the best {name} of the {len(ranked)} compared. {ranked[1]['method']} is {lead:.3f} behind{doubt}.",
    ]


def _gap(own: Mapping[tuple[str, Any], Row], key: str, setup: Mapping[str, Any]) -> list[str]:
    same, other = (own.get(("split", part), {}) for part in ("same session", "held-out session"))
    key = key if same.get(key) is not None else "closed_accuracy"
    if same.get(key) is not None and other.get(key) is not None:
        name = "OSCR" if key == "oscr" else "closed-set accuracy"
        return [f"Its {name} is {same[key]:.3f} in the sessions of training, and {other[key]:.3f} in a new one."]
    if setup["held_out"] != "sessions":
        return ["No new session was tested. Another day, place or receiver may be much worse, so record one."]
    return []


def _frequency(own: Mapping[tuple[str, Any], Row]) -> list[str]:
    new, enrolled = (own.get(("frequency", part), {}).get("closed_accuracy") for part in ("new", "enrolled"))
    if new is None:
        return []
    line = f"Some known radios were heard on a frequency at which they were never enrolled. It picks {new:.1%} of those"
    return [line + ("." if enrolled is None else f", and {enrolled:.1%} of the others.") + " Enrol them there too."]


def _promise(own: Mapping[tuple[str, Any], Row], setup: Mapping[str, Any]) -> list[str]:
    promise = setup["false_reject"] or DEFAULT_FALSE_REJECT
    row = own["overall", None] if setup["false_reject"] else own["promised", promise]
    line = f"Asked for {100 * promise:g}% false rejects, it made {row['false_rejects']:.1%}"
    line += ", over twice the promise" * (row["false_rejects"] > 2 * promise)
    if row["false_accepts"] is not None:
        line += f", and gave a known name to {row['false_accepts']:.1%} of strangers' decisions"
    return [line + "."]
