"""A guess that could change a result is a warning, which its option settles. Others are quiet."""

import re

import numpy as np
import pandas as pd
import pytest

import fastrev as fr

pytestmark = pytest.mark.filterwarnings("error::fastrev.DataWarning")

N = 60
ROWS = np.arange(N)
BASE = {"user": ROWS // 5, "item": ROWS % 5 + ROWS // 20, "rating": 1 + ROWS * 7 % 5}
PROSE = [f"It was better than the {n} that came before it" for n in ROWS]
DATES = pd.date_range("2020-01-01", periods=N).strftime("%Y-%m-%d")
EPOCH = 1_577_836_800 + 86_400 * ROWS


def table(without="", **columns):
    frame = pd.DataFrame(BASE | columns).drop(columns=without.split())
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "cause", "option"),
    [
        (table(email=[f"{n}@example.com" for n in ROWS]), "so could 'email'", {"user": "user"}),
        (table("item", product_id=ROWS, book_key=ROWS % 3), "'book_key'", {"item": "product_id"}),
        (table(user_rating=ROWS % 3), "so could 'user_rating'", {"rating": "rating"}),
        (table(text=["Fine"] * N, blurb=PROSE), "so could 'blurb'", {"text": "text"}),
        (table(timestamp=EPOCH, date=DATES[::-1]), "so could 'date'", {"time": "date"}),
        (table(verdict=PROSE), "prose in 'verdict'", {"text": "verdict"}),
        (table(verdict=PROSE), "prose in 'verdict'", {"text": False}),
        (table(released=DATES), "dates in 'released'", {"time": False}),
        (table(when=EPOCH * 1000), "dates in 'when'", {"time": "when"}),
        (table(item=ROWS % 2), "36 of 60 rows repeat a pair", {"user": "user", "item": "item"}),
        (table(status=["spam", *["ok"] * (N - 1)]), "1 of 60 .* status", {"drop_rules": True}),
        (table(rating=[0, 7, 8] * 20), "20 of 60 ratings are 0.*kept", {"unrated": 0}),
        (table(rating=[99, -3.5, 8] * 20), "20 of 60 ratings are 99", {"unrated": 99}),
        (
            table("user item", user_id=ROWS, book_id=1, is_read=1, rating=[0, 4] * 30),
            "30 of 60 rows were dropped by a rule for Goodreads",
            {"drop_rules": True},
        ),
        (
            table("user item", product_handle="tea", state="published", author=ROWS, body=PROSE),
            "no e-mail addresses",
            {"user": "author"},
        ),
        ("1,2,5,3\n2,2,4,0\n", "Column 4 was taken as the time", {"user": 1, "time": False}),
    ],
    ids=lambda value: value.partition("\n")[0] if isinstance(value, str) else "",
)
def test_a_doubt_is_a_warning_until_its_option_is_given(read, content, cause, option):
    with pytest.warns(fr.DataWarning) as caught:
        read(content)
    messages = " ".join(str(warning.message) for warning in caught)
    assert re.search(cause, messages)
    assert all(f"{name}=" in messages for name in option)
    read(content, **option)


@pytest.mark.parametrize(
    "content",
    [
        table(user_name=[f"name {n % 2}" for n in ROWS]),
        table("user", user_id=BASE["user"], user_idx=BASE["user"] + 100),
        table(title=[f"The Long Night Of {n}" for n in ROWS], genre=["sci fi"] * N),
        table(timestamp=EPOCH, date=DATES, release_date=DATES[::-1]),
        table(text=PROSE, review_title=["Very good"] * N),
        table(avg_rating=3.5, rating_count=7, order_id=EPOCH, reviews=ROWS),
        table(rating=ROWS % 6),
        table(rating=[0, 0, 0, 1, 1, 2, 3, 5, 8, 9] * 6),
        table(rating=[-1, 1] * 30),
        table(rating=[-2, -1, 0, 1, 2] * 12),
        table(state=["CA", "NY"] * 30),
    ],
    ids=lambda content: content[:60],
)
def test_an_ordinary_table_gets_no_warning_and_loses_no_row(read, content):
    reviews = read(content)
    assert len(reviews) == N
    assert not reviews.has_text or "text" in content[:30]


@pytest.mark.parametrize(
    "names",
    [
        "userID placeID rating comment_text rated_at",
        "member_id anime_id my_score feedback date_added",
        "Reviewer_Name ISBN Book-Rating Review_Comments posted_on",
        "customer.email product.sku review.stars review.body review.created",
        "userid wine_id overall_rating user_review submission_time",
    ],
)
def test_names_are_recognised_by_their_words(read, names):
    columns = [*BASE.values(), PROSE, DATES]
    content = pd.DataFrame(dict(zip(names.split(), columns, strict=True))).to_csv(index=False)
    assert list(read(content).protocol[0]["columns"].values()) == names.split()


def test_two_ids_of_unknown_things_are_an_error(read):
    with pytest.raises(fr.DataError, match=r"'wine_id' and 'shop_id'.*item=NAME"):
        read(table("item", wine_id=ROWS, shop_id=1))


def test_display_names_never_merge_people_silently(read):
    rows = [f"name {n},{n}@example.com,x,5\n" for n in range(400)]
    header = "reviewer,email,item,rating\n"
    assert read(header + "".join(rows[:9])).users[0] == "name 0"
    with pytest.warns(fr.DataWarning, match="so could 'email'"):
        read(header + "".join(rows))
    with pytest.raises(fr.DataError, match="several addresses in 'email'"):
        read(header + rows[0] + rows[1].replace("name 1", "name 0"))


def test_reading_says_what_was_taken_assumed_and_dropped(read):
    content = "user,item,rating,date,note\na,x,1,25/01/2024,\na,x,2,26/01/2024,\n"
    assert read(content)[:1].reading == (
        "Read user='user', item='item', rating='rating', time='date' (columns by name). "
        "Not used: 'note'.\n"
        "Assumed that dates have the day first. Dropped rows: 1 (repeated pair)."
    )
    assert "\x1b" not in read(content.replace("note", "\x1b[2J")).reading


def test_purchases_need_no_rating(read):
    assert not read(table("rating", date=DATES)).has_ratings
    assert not read("1,2\n2,3\n", user=1).has_ratings
    with pytest.raises(fr.DataError, match="rating=False"):
        read(table("rating", quantity=2))
    purchases = read(table("rating", quantity=2), rating=False)
    assert (len(purchases), purchases.has_ratings) == (N, False)
    assert fr.read(purchases.to_frame()).fingerprint == purchases.fingerprint


def test_a_title_or_an_unknown_header_is_not_a_row(read):
    rows = "7,40,3\n8,41,5\n7,41,1\n"
    for top in ("", "Ratings of 2020\n\n", "% made by hand\n", "wer,was,note\n"):
        assert read(top + rows, user=1, item=2, rating=3).ratings.tolist() == [3, 5, 1]
    assert len(read("0,1,2\n" + rows, user="0", item="1", rating="2")) == 3
    assert read("#7,40,3\n8,41,5\n", user=1).users[0] == "#7"


def test_files_beside_the_ratings_are_read_passed_over_or_warned_of(tmp_path):
    (tmp_path / "ratings.csv").write_text("user,item,rating\na,x,5\n")
    (tmp_path / "ratings-2024.csv").write_text("user,item,rating\nb,x,5\n")
    (tmp_path / "tags.csv").write_text("user,item,tag\na,x,fun\n")
    reviews = fr.read(tmp_path)
    assert len(reviews) == 2
    assert "Passed over: tags.csv." in reviews.reading

    (tmp_path / "ratings_small.csv").write_text("customer,product,stars\nc,x,5\n")
    with pytest.warns(fr.DataWarning, match="small.csv, which could hold more"):
        assert len(fr.read(tmp_path)) == 2
    (tmp_path / "ratings.csv").rename(tmp_path / "2023.csv")
    with pytest.warns(fr.DataWarning, match="Passed over tags.csv"):
        reviews = fr.read(tmp_path)
    assert len(reviews) == 3
    assert "other files have user='customer'" in reviews.reading


def test_files_without_a_header_are_merged_quietly_only_if_they_are_named_alike(tmp_path):
    for name in "data1.txt", "data2.txt":
        (tmp_path / name).write_text(f"{name} 1 5\n")
    assert len(fr.read(tmp_path, user=1)) == 2
    (tmp_path / "trust.txt").write_text("7 8 1\n")
    with pytest.warns(fr.DataWarning, match="trust.txt has no header, and was read as more"):
        fr.read(tmp_path, user=1)


def test_another_table_is_not_taken_for_more_rows(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,rating\na,x,5\n")
    (tmp_path / "people.csv").write_text("who,town,age\na,Leeds,31\n")
    with pytest.warns(fr.DataWarning, match=r"Passed over people\.csv"):
        assert len(fr.read(tmp_path)) == 1


@pytest.mark.parametrize("row", ["1 10\t2.5", "1   10  2.5 ", "1 10 2,5"])
def test_any_white_space_separates_numbers(read, parser, row):
    reviews = read(f"{row}\n{row.replace('10', '11')}\n", user=1)
    assert (reviews.items.tolist(), reviews.ratings.tolist()) == (["10", "11"], [2.5, 2.5])


def test_a_part_without_the_text_is_warned_of(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,rating\na,x,5\n")
    (tmp_path / "b.csv").write_text("user,item,rating,text\nb,x,5,good\n")
    with pytest.warns(fr.DataWarning, match="1 of 2 files have no column for the text"):
        assert fr.read(tmp_path).texts.tolist() == ["", "good"]
    fr.read(tmp_path, text=False)


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        ("25.01.20 03.02.21 16.05.20", "2020-01-25"),
        ("01/25/20 02/03/21 05/16/20", "2020-01-25"),
        ("98.08.05 99.01.30 01.02.03", "1998-08-05"),
    ],
)
def test_two_digit_years(read, dates, first):
    content = "user,item,rating,date\n" + "\n".join(f"{d},x,1,{d}" for d in dates.split())
    assert read(content).times[0] == pd.Timestamp(first, tz="UTC").timestamp()


def test_tabs_with_stray_quotes_are_read_as_they_stand(read, parser):
    texts = ['"Great" is too much', 'only 12"', '"Best I own']
    content = "user\titem\trating\ttext\n" + "".join(f"u{len(t)}\tx\t5\t{t}\n" for t in texts)
    assert read(content).texts.tolist() == texts
    assert "quotation marks are ordinary" in read(content).reading
