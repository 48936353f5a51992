"""Which rows go into which split, and in what order: holdout, then shuffle, then mix."""

from itertools import islice, pairwise

from tokenbale._base.errors import UsageError
from tokenbale._base.quantities import plural
from tokenbale._execution.stages import Stages
from tokenbale._model.corpus import Corpus
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.intake import Intake
from tokenbale._pipeline.scan.scan import main_split

Draw = tuple[int, int | None]  # tokens taken, and those that there were to take from


def needed_tokens(options: Options, sources: int) -> list[int] | None:
    """Each source's share of `--max-tokens`, where there are weights."""
    if not (options.weights and options.max_tokens):
        return None
    shares = [round(options.max_tokens * sum(options.weights[:at]) / sum(options.weights)) for at in range(sources + 1)]
    return [stop - start for start, stop in pairwise(shares)]


def _joined(corpora: list[Corpus]) -> Corpus:
    return corpora[0].of(span for corpus in corpora for span in corpus.spans if span.counts.rows)


def order(
    intake: Intake, sources: list[dict[str, Corpus]], stages: Stages
) -> tuple[dict[str, Corpus], list[Draw] | None]:
    """The splits, and where only so many tokens are taken, what each source gives for training."""
    options = intake.options
    names = list(dict.fromkeys(name for splits in sources for name in splits))
    splits = {name: _joined([item[name] for item in sources if name in item]) for name in names}
    main = main_split(names)
    if options.holdout or options.weights or options.max_tokens:
        if lacking := [item.source.label for item, own in zip(intake.inputs, sources, strict=True) if main not in own]:
            raise UsageError(f"{lacking[0]} has no split {main!r} to draw from. Choose one with --input-split.")
        training = [item[main] for item in sources]
        if options.holdout:
            training = _hold_out(training, splits, options, stages)
        splits[main] = _joined(training)
    if options.shuffle:
        from tokenbale._pipeline.steps.shuffle import shuffle

        for name in (name for name in splits if name != main or not options.weights):
            splits[name] = shuffle(splits[name], options.seed, name, stages)
        if options.weights:
            training = [shuffle(item, options.seed, f"{main} {at}", stages) for at, item in enumerate(training)]
    if options.weights or options.max_tokens:
        splits[main], taken = _take(intake, training, splits[main], stages)
        return splits, [(count, item.tokens) for item, count in zip(training, taken, strict=True)]
    return splits, None


def _hold_out(training: list[Corpus], splits: dict[str, Corpus], options: Options, stages: Stages) -> list[Corpus]:
    from tokenbale._pipeline.steps.holdout import hold_out

    if taken := [name for name, _ in options.holdout if name in splits]:
        raise UsageError(
            f"--holdout: the source already has a split {taken[0]!r}. Give another name, or --input-split."
        )
    left, held = hold_out(_joined(training), dict(options.holdout), options.seed, stages)
    splits |= held
    spans = iter(left)
    return [item.of(span for span in list(islice(spans, len(item.spans))) if span.counts.rows) for item in training]


def _take(intake: Intake, training: list[Corpus], joined: Corpus, stages: Stages) -> tuple[Corpus, list[int]]:
    from tokenbale._pipeline.steps.mix import mix

    options = intake.options
    # A concat pack cuts at the very token, so its last documents may run over.
    may_exceed = intake.verb == "pack" and options.strategy == "concat"
    if not options.weights:
        most = options.max_tokens or 0
        if joined.tokens <= most and not (options.repeat and joined.tokens):
            if joined.tokens < most:
                intake.notes.append(f"The sources hold {plural(joined.tokens, 'token')}, fewer than --max-tokens.")
            return joined, [item.tokens for item in training]
        corpus, (total,) = mix([joined], [most], may_exceed, stages)
        if options.shuffle:
            note = "The sources were shuffled together, so the tokens used of each are its share, and not a count."
            intake.notes.extend([note] * (len(training) > 1))
            return corpus, [item.tokens * total // joined.tokens for item in training]
        epochs, rest = divmod(total, joined.tokens)
        before = [sum(item.tokens for item in training[:at]) for at in range(len(training))]
        return corpus, [
            epochs * item.tokens + min(max(rest - start, 0), item.tokens)
            for item, start in zip(training, before, strict=True)
        ]
    scale = min(item.tokens / weight for item, weight in zip(training, options.weights, strict=True))
    largest = [min(round(scale * weight), item.tokens) for item, weight in zip(training, options.weights, strict=True)]
    targets = needed_tokens(options, len(training)) or largest
    for item, corpus, target in zip(intake.inputs, training, targets, strict=True):
        if not target or not corpus.tokens or (corpus.tokens < target and not options.repeat):
            raise UsageError(
                f"{item.source.label} has {plural(corpus.tokens, 'token')} to train on, and its share is {target:,}. "
                "Change --weights or --max-tokens, or read it again with --repeat."
            )
    corpus, used = mix(training, targets, may_exceed, stages)
    if 0 in used:
        label = intake.inputs[used.index(0)].source.label
        raise UsageError(f"The first document of {label} is longer than its whole share. Raise --max-tokens.")
    return corpus, used
