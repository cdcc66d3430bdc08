import ortdaq as od


def test_every_test_is_listed_with_its_verdict_reason_and_recipe(tested):
    _, results, page = tested
    rows = page.one("units").rows
    assert [(row[1], row[2], row[4], row[8]) for row in rows] == [
        (one.serial, one.variant, one.verdict, one.reason) for one in results
    ]
    assert rows[0][7] == f"r1-{results[0].recipe_hash[:8]}" and results[0].recipe_hash in page.text


def test_yields_count_units_and_not_tests(tested):
    _, results, page = tested
    assert all(one.verdict in ("pass", "marginal") for one in results[:7])
    assert [one.verdict for one in results[7:]] == ["fail", "fail", "error", "error", results[0].verdict]
    good = page.one("yields").rows[0]
    assert good[:3] + good[5:] == ["G1", "10", "11", "2", "1", "77.8%", "88.9%"]
    assert page.one("outcome").text.startswith("8 of 10 units passed1 unit failed.1 unit had only errors")
    assert "1 unit passed only when tested again" in page.one("outcome").text


def test_measurements_and_the_worst_units(tested):
    _, results, page = tested
    amps = [one.measurements[0].value for one in results if one.measurements]
    row = page.one("measurements").rows[0]
    assert row[1:5] + row[7:] == ["amps RMS (A)", "up to 3", "10", "1", f"{max(amps):.4g}"]
    cards = {card.all("h3")[0].text: card for card in page.one("worst-units").all("article")}
    assert set(list(cards)[:2]) == {"again fail", "hot fail"} and "flat error" in cards
    x, y = cards["again fail"].stroke("Spectrum", "#2563a8")
    assert abs(x[x > 0.5][y[x > 0.5].argmax()] * 2048 - 1280) < 6


def test_a_line_that_has_tested_nothing(tested, tmp_path, report):
    with od.open_line(tested[0].parent / "recipes", tmp_path):
        assert report(tmp_path).one("outcome").text.startswith("No units")
