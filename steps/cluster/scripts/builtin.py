"""jobflow's built-in reducers, for Hadoop Streaming.

Usage: builtin.py STAGE FOLD KEY_FIELDS SEPARATOR OUTPUT_SEPARATOR, the last two in hex.
Hadoop gives the reducer its key and value with SEPARATOR between them.
"""
import decimal
import io
import itertools
import re
import sys

stage, fold, key_fields = sys.argv[1], sys.argv[2], int(sys.argv[3])
separator, output_separator = (bytes.fromhex(text).decode("latin-1") for text in sys.argv[4:6])
# Latin-1 keeps every byte. A CR ends a line, as it does for Hadoop.
lines = (line.rstrip("\n") for line in io.TextIOWrapper(sys.stdin.buffer, "latin-1"))
if fold in ("sum", "aggregate"):
    lines = (line for line in lines if line.strip(" \t"))
output = io.TextIOWrapper(sys.stdout.buffer, "latin-1", newline="\n")

NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?\s*", re.ASCII)
MAX_KEYS = 500000
decimal.getcontext().prec = decimal.MAX_PREC


def cut(line):
    """Returns the key and value of a line. The value is None if the line is all key."""
    value = line.split(separator, key_fields)[key_fields:]
    if not value:
        return line, None
    return line[: len(line) - len(value[0]) - len(separator)], value[0]


def shuffled():
    for line in lines:
        key, value = cut(line)
        yield (key[: -len(separator)], "") if value is None else (key, value)


def number(key, value):
    if not NUMBER.fullmatch(value or ""):
        sys.exit("sum: the value %.80r of the key %.80r is not a number" % (value or "", key))
    return decimal.Decimal(value.strip())


def write(key, between, total):
    output.write(key + between + format(decimal.Decimal(total), "f") + "\n")


def add_up():
    totals = {}
    for line in lines:
        key, value = cut(line)
        # A key with too few fields would take in a total written after it.
        if stage == "map" and fold == "count" and value is None and cut(key + separator)[1] is None:
            output.write(line + "\n")
            continue
        totals[key] = totals.get(key, 0) + (1 if fold == "count" else number(key, value))
        if len(totals) == MAX_KEYS:
            flush(totals)
    flush(totals)


def flush(totals):
    for key, total in totals.items():
        write(key, separator, total)
    totals.clear()


def reduce_totals():
    for key, records in itertools.groupby(shuffled(), lambda record: record[0]):
        write(key, output_separator, sum(1 if fold == "count" and not value else number(key, value) for _, value in records))


def keep_separators():
    """Starts each value with its separator, so that a line without one stays without."""
    for line in lines:
        key, value = cut(line)
        output.write(line + "\n" if value is None else key + separator + separator + value + "\n")


def restore_lines():
    for key, value in shuffled():
        output.write(key + value + "\n")


if fold == "identity":
    restore_lines() if stage == "reduce" else keep_separators()
elif fold == "aggregate":
    # Hadoop's own reducer does the rest, but fails on a blank line.
    output.writelines(line + "\n" for line in lines)
else:
    reduce_totals() if stage == "reduce" else add_up()
output.flush()
