"""The kinds of article in the encyclopedia. Braces are filled in for each article."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    title: str
    lead: str
    history: tuple[str, str]
    """A sentence about {person}, and the question that asks for that person."""
    facts: tuple[tuple[str, str, str], ...]
    """Infobox rows: the label, the value, and the question that asks for it."""
    table: tuple[str, str, tuple[str, str], tuple[str, str]]
    """The heading, what is counted, the two column groups, and the two columns under each."""
    chart: str
    """What the bars count."""
    colour: str


TOPICS = (
    Topic(
        "{name}",
        "{title} is a harbour town on the {place} coast. It grew around a ferry landing and a salt market.",
        ("Its sea wall was designed by {person}.", "Who designed the sea wall of {title}?"),
        (
            ("Province", "{word}", "In which province is {title}?"),
            ("Founded", "{year}", "In what year was {title} founded?"),
            ("Twin town", "{word}", "What is the twin town of {title}?"),
        ),
        ("Trade", "tonnes", ("Imports", "Exports"), ("grain", "timber")),
        "ships registered",
        "#cfe0f2",
    ),
    Topic(
        "{name} Observatory",
        "{title} is an astronomical station in the {place} highlands, known for its surveys of variable stars.",
        ("Its main mirror was ground by {person}.", "Who ground the main mirror of {title}?"),
        (
            ("Mountain", "{word}", "On which mountain does {title} stand?"),
            ("First light", "{year}", "In what year did {title} see first light?"),
            ("Main telescope", "{word}", "What is the main telescope of {title} called?"),
        ),
        ("Discoveries", "objects", ("Northern", "Southern"), ("comets", "novae")),
        "clear nights",
        "#e2d8ee",
    ),
    Topic(
        "{name} Railway",
        "{title} is a narrow-gauge line through the {place} valley. It was laid to carry slate, and now carries mail.",
        ("Its route was surveyed by {person}.", "Who surveyed the route of {title}?"),
        (
            ("Terminus", "{word}", "What is the terminus of {title}?"),
            ("Opened", "{year}", "In what year did {title} open?"),
            ("Longest tunnel", "{word}", "What is the longest tunnel on {title} called?"),
        ),
        ("Rolling stock", "vehicles", ("Passenger", "Freight"), ("engines", "wagons")),
        "special trains",
        "#f0dcc8",
    ),
    Topic(
        "{name} warbler",
        "The {title} is a small songbird of the {place} marshes. It nests in reeds and feeds on midges.",
        ("It was first described by {person}.", "Who first described the {title}?"),
        (
            ("Genus", "{word}", "To which genus does the {title} belong?"),
            ("Protected since", "{year}", "Since what year has the {title} been protected?"),
            ("Winters in", "{word}", "Where does the {title} spend the winter?"),
        ),
        ("Ringing", "birds", ("Spring", "Autumn"), ("adults", "juveniles")),
        "nests counted",
        "#d5e8d0",
    ),
)

FILLER = (
    "The earliest account, written in {year}, survives only in a copy kept at {word}.",
    "A dispute with the council of {word} went on for {small} years before it was settled.",
    "Records for the years after {year} are incomplete, because the archive at {word} was flooded.",
    "A society of {number} members publishes a yearly bulletin on the subject.",
    "Interest revived after an exhibition at {word} drew visitors from across the region.",
    "The hard winter of {year} is still remembered, and is the subject of a local ballad.",
    "A commission met {small} times at {word}, but its report was never printed.",
    "Schools in {word} use it as a case study, and send classes on a visit each summer.",
    "It appears on a postage stamp, one of a series of {small} issued to mark an anniversary.",
    "Later writers have doubted several of these details, and the matter remains open.",
)
