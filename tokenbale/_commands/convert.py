"""`convert`: the same rows in another format."""

from collections.abc import Iterable
from dataclasses import replace

from typing_extensions import Unpack

from tokenbale._base.locations import Location, locations
from tokenbale._commands.report import Report, verb
from tokenbale._commands.write import write
from tokenbale._commands.write_summary import joined_report
from tokenbale._options.keywords import ConvertOptions
from tokenbale._options.options import Options
from tokenbale._pipeline.resolve.rules import require_writable_names
from tokenbale._sources.opening import open_source


@verb
def convert(sources: Location | Iterable[Location], destination: Location, **options: Unpack[ConvertOptions]) -> Report:
    """Write the same rows and columns in the format `to`. With `tokenizer`, each text becomes a row of ids.

    A lone source with several configs has each of them converted, unless `input_config` or `config` names one.

    >>> convert("corpus/", "pairs", to="megatron").usage
    ['--data-path pairs/shard_00000']
    """
    parsed, paths = Options.parse("convert", options), locations(sources)
    names = (
        open_source(paths[0], parsed.reading).configs
        if len(paths) == 1 and not (parsed.input_config or parsed.config)
        else ()
    )
    if len(names) < 2:
        return write("convert", paths, destination, parsed)
    require_writable_names(names, paths[0])
    named = replace(parsed, given=parsed.given | {"input_config", "config"})
    reports = {
        name: write("convert", paths, destination, replace(named, input_config=name, config=name)) for name in names
    }
    return joined_report(reports)
