"""Tells the user in words how good the model is, and whether to go on labelling."""

from actune.classifier.estimates import FEWEST_IMAGES
from actune.labelling.advisor import Advice
from actune.labelling.memory import Point

MOST_NAMED = 3
EARLIER = 2 / 3  # of today's labels, for the estimate that today's is compared with
GOOD_ENOUGH, WORTHWHILE, NARROW = 95, 2, 12  # in points: the interval's lower end, a gain, and the interval's width


def outlook(advice: Advice, trend: list[Point], classes: list[str], left: int, suspects: int) -> dict[str, str]:
    """Gives the text for each place on the page. So many images are `left` that were neither labelled nor skipped."""
    if not (estimate := advice.estimate):
        waiting = f"Go on. An estimate needs {FEWEST_IMAGES} labelled random images, of two classes at least."
        first = "Add the classes that you see, and label these images."
        last = "No image is left to label, and there are too few labels for an estimate. Add more images."
        return {
            "estimate": "There is no estimate yet.",
            "advice": last if not left else waiting if classes[1:] else first,
        }
    uncovered = [name for name in classes if name not in advice.recalls]
    headline = f"{estimate.title.capitalize()}: {estimate.score:.0f}% ({estimate.low:.0f} to {estimate.high:.0f})"
    basis = f"The estimate rests on {estimate.images:,} labels that were random or came with your images."
    if advice.picked:
        basis += f" It leaves out {advice.picked:,} that you or the model picked."
    if uncovered:
        headline += f", on {len(classes) - len(uncovered)} of {len(classes)} classes"
        basis += f" It does not cover {_listed(uncovered)}."
    weak = sorted((score, name) for name, score in advice.recalls.items() if score < 100 and name in classes)
    named = ", ".join(f"{name} ({score:.0f}%)" for score, name in weak[:MOST_NAMED])
    return {
        "estimate": headline,
        "basis": basis,
        "weakest": named and f"The model is weakest on {named}.",
        "advice": _whether_to_go_on(trend, uncovered, left, suspects),
    }


def _whether_to_go_on(trend: list[Point], uncovered: list[str], left: int, suspects: int) -> str:
    now, then = trend[-1], "once you have looked at the suspect labels" if suspects else "and run the pipeline"
    if not left:
        return f"No image is left to label, so you can stop {then}."
    if uncovered:
        return "Go on, since the estimate does not cover every class yet. A very rare class may never be covered."
    if now.low >= GOOD_ENOUGH:
        return f"The score is at least {now.low:.0f}%, so you can stop {then}."
    earlier = [each for each in trend if each.labels <= EARLIER * now.labels and each.classes == now.classes]
    if earlier and (gain := round(now.score) - round(earlier[-1].score)) >= WORTHWHILE:
        return f"Go on, because the estimate has risen by {gain} points since you had {earlier[-1].labels:,} labels."
    if now.high - now.low > NARROW:
        return f"Go on if you need a surer figure, because the interval still spans {now.high - now.low:.0f} points."
    if not earlier:
        goal = min(now.labels / EARLIER, now.labels + left)
        return f"Go on to about {goal:,.0f} labels, to see whether more of them help."
    return f"The estimate has hardly risen since you had {earlier[-1].labels:,} labels, so you can stop {then}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
