"""The timeline, on traces whose every span is known. Times in the traces are microseconds."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from commands import serving
from samples.played_jobs import gpu_job, write_job
from samples.traces import HOST, ONE_STEP, span, write_trace

GUTTER, TOP, ROW, PADDING = 230, 38, 18, 4
WHITE = [255, 255, 255]


def mark(name, ts, **args):
    return {"ph": "i", "name": name, **HOST, "ts": ts, "args": args}


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    for rank in (0, 1):
        write_trace(folder / f"runs/job/{rank}.json", ONE_STEP, rank)
    for rank, (name, start) in enumerate((("earlier", 0), ("later", 1_715_000_000_000_000))):
        write_trace(folder / f"runs/apart/{rank}.json", [span(name, start, 20)], rank)
    write_trace(folder / "runs/dense/trace.json", [span(f"op{number}", number * 2, 1) for number in range(50_000)])
    write_trace(
        folder / "runs/deep/trace.json", [span(f"level{level}", level, 2000 - 2 * level) for level in range(600)]
    )
    marks = [mark("saved", 25, file="<b>a.ckpt"), mark("saved", 75), mark("interrupted", 50) | {"tid": 5}]
    marks += [mark("just after", 110), mark("long after", 9000)]
    write_trace(folder / "runs/marked/trace.json", [span("whole", 0, 100), *marks])
    ticks = [mark("tick", number) for number in range(3000)]
    write_trace(folder / "runs/ticking/trace.json", [span("whole", 0, 3000), *ticks, mark("rare", 2500.5)])
    slower = gpu_job(gemm=lambda rank, step: 1000 + 500 * rank + step)
    write_job(folder / "runs/uneven", slower)
    write_job(folder / "runs/skewed", slower, offsets=(0, 400_000))
    adds = [span(name, 10 * number, 5) for number in range(60) for name in ["add" if number % 2 else "add_"]]
    write_trace(folder / "runs/adds/trace.json", adds)
    with serving(folder / "runs", "--data-dir", folder / "data", "--workers", 1) as client:
        yield client


class Timeline:
    def __init__(self, visitor, run, end_ns, query="", start_ns=0):
        self.visitor = visitor
        self.page = visitor.open(f"runs/{run}/timeline?from={start_ns}&to={end_ns}{query}")
        self.heading = visitor.panel("Details").locator("h2")

    def shown(self):
        self.visitor.settle()
        # Timers fire in order, so this one comes after that which writes the address.
        address = self.page.evaluate("new Promise(resolve => setTimeout(() => resolve(location.hash), 100))")
        parameters = parse_qs(address.partition("?")[2])
        return int(parameters["from"][0]), int(parameters["to"][0])

    def tap(self, key):
        """Down and up at once. A real press lasts as long as a busy machine makes it, and moves for that long."""
        events = """key => ["keydown", "keyup"].forEach(type =>
            dispatchEvent(new KeyboardEvent(type, {key, code: `Key${key.toUpperCase()}`})))"""
        self.page.evaluate(events, key)

    def point(self, time_ns, bands_above, rows_above):
        start, end = self.shown()
        box = self.page.locator("canvas").bounding_box()
        x = box["x"] + GUTTER + (time_ns - start) / (end - start) * (box["width"] - GUTTER)
        return x, box["y"] + TOP + bands_above * PADDING + (rows_above + 0.6) * ROW

    def band_of(self, server, tid):
        lanes = server.get("api/v1/runs/job/timeline/lanes").json()["items"]
        above = lanes[: [lane["tid"] for lane in lanes].index(tid)]
        return 1 + len(above), 1 + sum(lane["depth"] for lane in above)

    def colour_at(self, x, y):
        read = """(canvas, [x, y]) => {
            const box = canvas.getBoundingClientRect();
            return [...canvas.getContext("2d").getImageData(x - box.x, y - box.y, 1, 1).data].slice(0, 3);
        }"""
        return self.page.locator("canvas").evaluate(read, [x, y])


def test_a_click_shows_a_kernel_with_its_arguments_and_its_launch(visitor, server):
    timeline = Timeline(visitor, "job", 100_000)
    stream = timeline.band_of(server, "7")
    red, _, blue = timeline.colour_at(*timeline.point(28_000, *stream))
    assert blue > red + 50
    assert timeline.colour_at(*timeline.point(45_000, *stream)) == WHITE

    timeline.page.mouse.click(*timeline.point(20_000, *stream))
    expect(timeline.heading).to_have_text("gemm<float>")
    facts = visitor.figures("Details")
    assert (facts["Duration"], facts["grid"], facts["Operator"]) == ("20.00 µs", "[1,2,3]", "aten::mm")
    assert facts["Launched by"] == "cudaLaunchKernel, 7.00 µs earlier"

    timeline.page.get_by_role("button", name="cudaLaunchKernel").first.click()
    expect(timeline.heading).to_have_text("cudaLaunchKernel")
    assert visitor.rows("Details") == [["gemm<float>", "20.00 µs"]]
    timeline.shown()
    timeline.page.reload()
    expect(timeline.heading).to_have_text("cudaLaunchKernel")


def test_the_wheel_zooms_around_the_pointer_and_dragging_pans(visitor):
    timeline = Timeline(visitor, "job", 100_000)
    mouse = timeline.page.mouse
    mouse.move(*timeline.point(40_000, 1, 1))
    mouse.wheel(0, -250)
    expect(timeline.page).to_have_url(re.compile("from=[1-9]"))
    assert timeline.shown() == pytest.approx((20_000, 70_000), abs=100)

    target = timeline.point(30_000, 1, 1)
    mouse.down()
    mouse.move(*target, steps=3)
    mouse.up()
    assert timeline.shown() == pytest.approx((30_000, 80_000), abs=150)


def test_the_keyboard_zooms_pans_and_selects(visitor):
    timeline = Timeline(visitor, "job", 100_000)
    keys = timeline.page.keyboard

    def after(key):
        timeline.tap(key)
        start, end = timeline.shown()
        return start, end - start

    after("w")
    start, length = after("w")
    assert length < 60_000
    right = after("d")
    assert right[0] > start
    assert right[1] == pytest.approx(length, abs=2)
    assert after("a")[0] < right[0]
    assert after("s")[1] > length

    search = timeline.page.get_by_label("Find spans by name")
    keys.press("/")
    keys.type("gemm")
    keys.press("Enter")
    expect(timeline.heading).to_have_text("gemm<float>")
    expect(search).to_have_value("gemm")
    visitor.settle()
    timeline.page.get_by_role("application").press("ArrowRight")
    expect(timeline.heading).to_have_text("relu")
    assert after("f") == (48_400, 23_200)


def test_a_held_key_goes_on_zooming(visitor):
    def is_for_a_tenth(request):
        query = parse_qs(request.url.partition("?")[2])
        return "viewport" in request.url and int(query["end_ns"][0]) - int(query["start_ns"][0]) < 10_000

    timeline = Timeline(visitor, "job", 100_000)
    page = timeline.page
    with page.expect_request(is_for_a_tenth):
        page.keyboard.down("w")
    page.keyboard.up("w")
    start, end = timeline.shown()
    assert end - start < 10_000


def test_instants_are_drawn_and_listed(visitor):
    timeline = Timeline(visitor, "marked", 100_000)
    assert timeline.colour_at(*timeline.point(25_000, 2, 2)) != WHITE
    assert timeline.colour_at(*timeline.point(15_000, 2, 2)) == WHITE
    timeline.page.mouse.click(*timeline.point(25_000, 2, 2))
    expect(timeline.heading).to_have_text("1 instant")
    assert visitor.rows("Details") == [["saved", "25.000 µs", "process 100 · thread 100", "file: <b>a.ckpt"]]
    timeline.page.keyboard.press("i")
    expect(timeline.heading).to_have_text("3 instants")
    assert visitor.rows("Details")[1][:3] == ["interrupted", "50.000 µs", "process 100 · thread 5"]
    timeline.shown()
    timeline.page.reload()
    expect(timeline.heading).to_have_text("3 instants")
    for key in "0i":
        timeline.page.keyboard.press(key)
    expect(timeline.heading).to_have_text("4 instants")


def test_a_rare_instant_is_found_among_too_many(visitor):
    timeline = Timeline(visitor, "ticking", 3_000_000)
    tip, place = timeline.page.locator(".tip"), timeline.point(2_500_500, 2, 2)
    timeline.page.mouse.move(*place)
    expect(tip).to_contain_text("Too many instants to draw")
    timeline.page.get_by_label("Find spans by name").fill("rare")
    expect(timeline.page).to_have_url(re.compile("search=rare"))
    timeline.page.mouse.move(*timeline.point(2_501_000, 2, 2))
    expect(tip).to_contain_text("rare1 instant")

    timeline = Timeline(visitor, "ticking", 2_510_000, start_ns=2_490_000)
    timeline.page.mouse.move(*timeline.point(2_500_500, 2, 2))
    expect(tip).to_contain_text("rare1 instant")


def test_a_range_has_totals(visitor):
    timeline = Timeline(visitor, "job", 100_000, "&kind=compute")
    mouse = timeline.page.mouse
    start, end = timeline.point(5_000, 0, -1), timeline.point(90_000, 0, -1)
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=3)
    mouse.up()
    expect(timeline.heading).to_contain_text(re.compile(r"^8[45]\.\d\d µs from"))
    assert {row[0]: row[4] for row in visitor.rows("Details")} == {"gemm<float>": "20.00 µs", "relu": "20.00 µs"}
    expect(visitor.panel("Details")).to_contain_text("Exposed communication 15.00 µs")


def test_a_search_goes_through_all_ranks(visitor):
    timeline = Timeline(visitor, "job", 100_000, "&search=RELU")
    assert [row[1][:6] for row in visitor.rows("Details")] == ["Rank 0", "Rank 1", "Rank 0", "Rank 1"]
    for position in (1, 2, 3, 4):
        timeline.page.get_by_label("Next match").click()
        expect(timeline.page.get_by_text(f"{position} of 4")).to_be_visible()
    expect(visitor.panel("Details")).to_contain_text("Rank 1")


def test_recordings_that_lie_far_apart_are_aligned(visitor):
    timeline = Timeline(visitor, "apart", 10_000)
    timeline.page.mouse.click(*timeline.point(5_000, 3, 3))
    expect(timeline.heading).to_have_text("later")


def test_only_what_is_on_screen_is_fetched(visitor):
    with visitor.page.expect_response(re.compile("dense/timeline/viewport")) as response:
        timeline = Timeline(visitor, "dense", 100_000_000)
    assert len(response.value.json()["rows"][0]["id"]) < 2000
    timeline.page.mouse.move(*timeline.point(50_000_000, 1, 1))
    expect(timeline.page.locator(".tip")).to_contain_text(re.compile(r"^4\d spans"))

    timeline.page.get_by_label("Find spans by name").fill("op31337")
    timeline.page.keyboard.press("Enter")
    expect(timeline.heading).to_have_text("op31337")
    timeline.page.mouse.click(*timeline.point(31338 * 2000 + 500, 1, 1))
    expect(timeline.heading).to_have_text("op31338")


def test_a_deep_lane_is_folded_and_opens_to_its_last_row(visitor):
    timeline = Timeline(visitor, "deep", 2_000_000)
    tracks = timeline.page.get_by_role("application")
    assert tracks.evaluate("element => element.scrollHeight") < 900
    timeline.page.mouse.click(100, timeline.point(0, 1, 1)[1])
    visitor.settle()
    tracks.evaluate("element => element.scrollTo(0, element.scrollHeight)")
    x, _ = timeline.point(1_000_000, 0, 0)
    box = tracks.bounding_box()
    visitor.settle()
    timeline.page.mouse.click(x, box["y"] + box["height"] - ROW / 2)
    expect(timeline.heading).to_have_text("level599")


def rank_1_heading(server, run):
    lanes = [lane for lane in server.get(f"api/v1/runs/{run}/timeline/lanes").json()["items"] if lane["spans"]]
    return 1 + len(lanes), 1 + sum(lane["depth"] for lane in lanes)


def test_a_step_or_a_span_is_totalled_on_its_own_rank(visitor, server):
    timeline = Timeline(visitor, "uneven", 20_000_000, "&kind=compute")
    timeline.page.mouse.click(*timeline.point(3_000_000, *rank_1_heading(server, "uneven")))
    expect(timeline.heading).to_contain_text("from")
    assert visitor.rows("Details")[0][2:5] == ["4", "1.50 ms", "6.00 ms"]

    timeline = Timeline(visitor, "uneven", 20_000_000, "&kind=compute&search=gemm&longest=1")
    timeline.page.get_by_label("Next match").click()
    expect(timeline.heading).to_contain_text("gemm")
    timeline.page.get_by_role("application").press("m")
    expect(timeline.heading).to_contain_text("from")
    assert visitor.rows("Details")[0][2:5] == ["1", "1.50 ms", "1.50 ms"]


def test_the_longest_match_is_the_longest_of_all_ranks(visitor):
    Timeline(visitor, "uneven", 20_000_000, "&search=gemm&longest=1")
    rows = visitor.rows("Details")
    assert [(row[1][:6], row[3]) for row in (rows[0], rows[16])] == [("Rank 1", "1.50 ms"), ("Rank 0", "1.00 ms")]


def test_a_name_leads_to_exactly_the_calls_that_its_row_counts(visitor):
    page = visitor.open("runs/adds/operators")
    page.get_by_role("link", name="add", exact=True).click()
    expect(visitor.panel("Details").locator("h2")).to_have_text("30 matching spans")

    page = visitor.open("runs/uneven/kernels?rank=1&step=2&search=gemm")
    visitor.panel("Kernels").get_by_role("link").click()
    expect(visitor.panel("Details").locator("h2")).to_have_text("4 matching spans")
    assert {row[1][:6] for row in visitor.rows("Details")} == {"Rank 1"}


def test_a_search_keeps_its_place(visitor):
    timeline = Timeline(visitor, "adds", 600_000, "&search=add&matches_page=2")
    page = timeline.page
    visitor.panel("Details").locator("tbody button").nth(2).click()
    expect(page.get_by_text("28 of 60")).to_be_visible()
    timeline.shown()
    page.reload()
    expect(page.get_by_text("28 of 60")).to_be_visible()
    page.get_by_label("Next match").click()
    expect(page.get_by_text("29 of 60")).to_be_visible()
    page.get_by_role("button", name="Back to the matches").click()
    expect(visitor.panel("Details").locator("tr.marked")).to_contain_text("280 µs")


def test_a_selected_span_is_uncovered_after_a_reload(visitor):
    timeline = Timeline(visitor, "deep", 2_000_000, "&event=0.0.400")
    expect(timeline.heading).to_have_text("level400")
    visitor.settle()
    top, height = timeline.page.get_by_role("application").evaluate("each => [each.scrollTop, each.clientHeight]")
    assert top < 401 * ROW < top + height


def test_ranks_are_drawn_on_aligned_clocks(visitor):
    def first_starts(query):
        Timeline(visitor, "skewed", 20_000_000, f"&name=ProfilerStep{query}")
        return {row[1][:6]: row[2] for row in reversed(visitor.rows("Details"))}

    aligned, recorded = first_starts(""), first_starts("&clock=recorded")
    assert aligned["Rank 1"] == aligned["Rank 0"]
    assert recorded["Rank 1"].startswith("400.")


def test_a_rank_without_a_timeline_says_so(visitor):
    expect(visitor.open("runs/job/timeline?rank=7").get_by_text("Rank 7 has no data for this")).to_be_visible()


def test_the_critical_path_is_drawn_under_the_slow_ranks_kernels(visitor, server):
    step = server.get("api/v1/runs/skewed/critical-path?step=2&sort=duration_ns").json()
    longest = step["segments"][0]
    assert longest["rank"] == 1
    middle = longest["start_ns"] + longest["duration_ns"] // 2
    timeline = Timeline(visitor, "skewed", middle + 3_000_000, "&path=2", middle - 3_000_000)
    bands, rows = rank_1_heading(server, "skewed")

    def colour_under_first_stream(bands_above, rows_above):
        x, y = timeline.point(middle, bands_above + 1, rows_above + 1)
        return timeline.colour_at(x, y + 0.4 * ROW + 1)

    assert colour_under_first_stream(bands, rows) == [213, 94, 0]
    assert colour_under_first_stream(0, 0) != [213, 94, 0]
