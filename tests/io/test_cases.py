"""Small invented files in the layouts of real ones, each with its right result."""

import warnings
from pathlib import Path

import pandas as pd
import pytest

import fastrev as fr

CASES = Path(__file__).parent / "cases"
ORDER = "column 1 was taken as the user"
BY_POSITION = {"user": 1, "item": 2}

pytestmark = pytest.mark.usefixtures("parser")


def read_case(name, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        reviews = fr.read(CASES / name, **options)
    return reviews, [str(warning.message) for warning in caught]


def day(text):
    return pd.Timestamp(text, tz="UTC").timestamp()


@pytest.mark.parametrize(
    ("name", "options", "ratings", "n_users", "roles", "warned_of"),
    [
        ("books_liked_or_not.csv", {}, [0, 1, 1, 0, 0, 1], 3, "", []),
        ("books_with_author.csv", {}, [5, 2, 4, 3, 1], 3, "", ["'author'"]),
        ("books_with_author.csv", {"user": "username"}, [5, 2, 4, 3, 1], 3, "", []),
        ("shop_same_display_name.csv", {}, [5, 2, 4], 2, "text time", []),
        ("shop_rest_with_spam.json", {}, [5, 2], 2, "text time", []),
        ("shop_template_mixed_product.csv", {}, [5, 2, 4], 3, "text time", ["'product_handle'"]),
        ("latest_by_unrecognised_time.csv", {}, [1, 4], 2, "text time", []),
        ("text_named_reviews.csv", {}, [5, 2, 4, 1], 3, "text time", []),
        ("dotted_names.csv", {}, [5, 2, 4], 2, "text time", []),
        ("item_named_by_domain.csv", {}, [5, 4, 2], 2, "text time", []),
        ("bookcrossing.csv", {}, [8, 6], 2, "", []),
        ("bookcrossing.csv", {"unrated": False}, [0, 8, 0, 6, 0], 3, "", []),
        ("unrated_minus_one.csv", {}, [8, 9, 7], 3, "", ["are -1"]),
        ("unrated_minus_one.csv", {"unrated": -1}, [8, 9, 7], 3, "", []),
        ("unrated_minus_one.csv", {"unrated": False}, [-1, 8, -1, 9, 7], 3, "", []),
        ("seconds_and_milliseconds.csv", {}, [1, 3], 2, "time", []),
        ("unquoted_with_quote_marks.tsv", {"quoting": False}, [5, 4, 2, 3, 5], 5, "text", []),
        ("unquoted_with_quote_marks.tsv", {"quoting": True}, [5, 5], 2, "text", []),
        ("two_years", {}, [5, 3, 4, 1], 3, "", []),
        ("spaces.txt", {}, [4, 2.5, 3.5, 1, 4, 0.5], 3, "", [ORDER]),
        ("ratings_txt.zip", {}, [4, 2.5, 3.5, 1, 4, 0.5], 3, "", [ORDER, "trust.txt"]),
        ("ratings_txt.zip:ratings.txt", {"user": 1}, [4, 2.5, 3.5, 1, 4, 0.5], 3, "", []),
        ("comment_lines.data", {}, [3, 5, 1], 2, "time", []),
        (
            "noheader_column_numbers.csv",
            {"user": "1", "item": "2", "rating": "3"},
            [5, 4, 3, 4, 2, 5],
            3,
            "time",
            [],
        ),
        ("noheader_item_first.csv", {}, [4, 2, 5, 1, 3, 4], 3, "", [ORDER]),
        ("noheader_text_last.csv", BY_POSITION, [4, 2, 5, 3], 2, "text", []),
        ("noheader_text_third.csv", {}, [4, 2, 5, 3], 2, "text", [ORDER]),
        ("noheader_six_columns.csv", BY_POSITION | {"rating": 5}, [5, 3, 2, 4], 3, "time", []),
    ],
)
def test_rows_columns_and_warnings(name, options, ratings, n_users, roles, warned_of):
    reviews, messages = read_case(name, **options)
    assert reviews.ratings.tolist() == ratings
    assert reviews.n_users == n_users
    assert reviews.has_text == ("text" in roles)
    assert (reviews.times is not None) == ("time" in roles)
    assert len(messages) == len(warned_of)
    assert all(cause in message for cause, message in zip(warned_of, messages, strict=True))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ids_rounded_by_a_spreadsheet.csv", r"rounded by a spreadsheet, '9.78014E\+12'"),
        ("unquoted_with_quote_marks.tsv", "quote mark in line 2.*quoting=False"),
        ("noheader_six_columns.csv", "There is no header.*--user 1"),
        ("netflix_blocks.txt", "Netflix"),
        ("librec.arff", "ARFF"),
        ("lfs_pointer.csv", "Git LFS pointer"),
    ],
)
def test_refusals_name_the_cause(name, cause):
    with pytest.raises(fr.DataError, match=cause):
        fr.read(CASES / name)


def test_positions_state_another_order():
    reviews, messages = read_case("noheader_item_first.csv", user=2)
    assert (reviews.users[0], reviews.items[0], messages) == ("user_p", "item_a", [])
    assert "user=2, item=1, rating=3" in reviews.reading


def test_dates():
    assert fr.read(CASES / "dates_compact.csv").times[0] == day("2024-01-02")
    with pytest.raises(fr.DataError, match="year_first=True"):
        fr.read(CASES / "dates_year_first.csv").split_by_time()
    assert fr.read(CASES / "dates_year_first.csv", year_first=True).times[0] == day("2015-08-25")


def test_float_ids_are_the_same_from_the_file_and_from_pandas():
    from_file = fr.read(CASES / "float_ids.csv")
    assert from_file.users[0] == "17"
    assert from_file.fingerprint == fr.read(pd.read_csv(CASES / "float_ids.csv")).fingerprint
