import tokenbale
from support.corpora import (
    random_documents,
    write_parquet,
)


def test_against_names_the_first_row_that_differs_in_any_column(tmp_path):
    documents = random_documents(50)
    ours = write_parquet(tmp_path / "a" / "x", documents, score=list(range(50)))
    other = write_parquet(tmp_path / "b" / "x", documents, files=3, score=[*range(31), 0, *range(32, 50)])
    (finding,) = tokenbale.verify(ours, against=other).findings
    assert (finding["row"], "'score' has 31 here and 0 there" in finding["problem"]) == (31, True)
