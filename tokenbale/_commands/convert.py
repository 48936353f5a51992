"""`convert`: the same rows in another format."""

from dataclasses import replace

from typing_extensions import Unpack

from tokenbale._base.errors import UsageError
from tokenbale._base.locations import Data, Location
from tokenbale._commands.report import Report, verb
from tokenbale._commands.summaries.write import joined_report
from tokenbale._commands.write import write
from tokenbale._options.keywords import ConvertOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.defaults import require_writable_names
from tokenbale._pipeline.resolve.request import Request
from tokenbale._sources.given import sources_of
from tokenbale._sources.opening import open_source


@verb
def convert(sources: Data, destination: Location, **options: Unpack[ConvertOptions]) -> Report:
    """Write the same rows and columns in the format `to`. With `tokenizer`, each text becomes a row of ids.

    If a single source has several configs, each is converted, unless `input_config` or `config` names one.

    >>> convert("corpus/", "pairs", to="megatron").usage
    ['--data-path pairs/shard_00000']
    """
    parsed = Options.parse("convert", options)
    given = sources_of(sources, parsed)
    only_path = given[0] if len(given) == 1 and isinstance(given[0], str) else ""
    takes_every_config = only_path and not (parsed.input_config or parsed.config)
    names = open_source(only_path, parsed.reading).configs if takes_every_config else ()
    if len(names) < 2:
        return write(Request("convert", given, parsed), destination)
    require_writable_names(names, only_path)
    if parsed.dropped:
        raise UsageError(
            f"--dropped lists one config, and the source has {len(names)}. Choose one with --input-config."
        )
    reports = {}
    for name in names:
        own = replace(parsed, input_config=name, config=name, given=parsed.given | {"input_config", "config"})
        reports[name] = write(Request("convert", given, own), destination)
    return joined_report(reports)
