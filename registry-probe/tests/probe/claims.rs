//! Audits of a table of claims, as they are printed and as people save them.

use registry_probe::{Claim, Claims};

use crate::fixture::*;

const CLEAN: &str = "claim,date,source
\"2,000+\",2026-03-14,The Gazette
about 500,2026-03-14,https://example.com/a
80%,2026-03-14,
";

/// 500 servers in 2,100 entries on 14 March, of which 100 have a single version. April adds 730.
fn snapshot(scratch: &Scratch) -> Snapshot {
    let versions = (0..2_000)
        .map(|it| on("2026-02-01", &format!("a{}/x", it % 400), &it.to_string(), it >= 1_600));
    let singles = |day, prefix, count| {
        (0..count).map(move |it| on(day, &format!("{prefix}{}/{it}", it % 7), "1", true))
    };
    let without_repository = versions.map(|it| with(it, json!({"repository": null})));
    let others = singles("2026-03-01", "b", 100).chain(singles("2026-04-20", "c", 730));
    let others = others.map(|it| with(it, json!({"repository": {"url": "https://example.com/r"}})));
    scratch.import("s", without_repository.chain(others))
}

/// The verdict, the date and the first scope of each claim.
fn audited(snapshot: &Snapshot, table: &str) -> Value {
    let findings = json!(snapshot.audit_all(&table.parse().unwrap()).unwrap());
    let essence = |it: &Value| json!([it["verdict"], it["date"], it["scopes"][0]["scope"]]);
    findings["claims"].as_array().unwrap().iter().map(essence).collect()
}

#[test]
fn a_claim_is_read_as_it_is_printed() {
    for (printed, number, range) in [
        ("24,247", 24_247.0, [24_247.0, 24_247.0]),
        ("24.247", 24_247.0, [24_247.0, 24_247.0]),
        ("24\u{202f}247 servers", 24_247.0, [24_247.0, 24_247.0]),
        ("24'247", 24_247.0, [24_247.0, 24_247.0]),
        ("1,27,542", 127_542.0, [127_542.0, 127_542.0]),
        ("24247.0", 24_247.0, [24_247.0, 24_247.0]),
        ("2,000+", 2_000.0, [2_000.0, 3_000.0]),
        ("Over 30K", 30_000.0, [30_000.0, 40_000.0]),
        ("no more than 900", 900.0, [800.0, 900.0]),
        ("nearly 10,000", 10_000.0, [9_000.0, 10_000.0]),
        ("nearly 2,000", 2_000.0, [1_800.0, 2_000.0]),
        ("close to 2,000", 2_000.0, [1_800.0, 2_200.0]),
        ("about 25,000", 25_000.0, [22_500.0, 27_500.0]),
        ("1.5 million", 1_500_000.0, [1_450_000.0, 1_600_000.0]),
        ("2,000 to 2,500", 2_000.0, [2_000.0, 2_500.0]),
        ("62%", 62.0, [61.5, 63.0]),
        ("62,9 %", 62.9, [62.85, 63.0]),
        ("0.62", 62.0, [61.5, 63.0]),
    ] {
        let claim = json!(printed.parse::<Claim>().unwrap());
        let found = [&claim["claim"], &claim["range"][0], &claim["range"][1]];
        let is_close =
            |(found, right): (&Value, f64)| (found.as_f64().unwrap() - right).abs() < 0.11;
        assert!(found.into_iter().zip([number, range[0], range[1]]).all(is_close), "{claim}");
        assert_eq!(claim["is_share"], number < 100.0, "{claim}");
    }
    for (printed, why) in [
        ("many", "no number"),
        ("-5", "neither a count nor a share"),
        ("1,250k", "thousands or for decimals"),
        ("12.5", "not a whole number"),
        ("1,2,3", "grouped in no known way"),
        ("3 of 5", "more than one number"),
        ("2-3k", "both ends"),
        ("120%", "too large"),
    ] {
        let error = printed.parse::<Claim>().unwrap_err().to_string();
        assert!(error.contains(why), "{printed}: {error}");
    }
}

#[test]
fn counts_shares_and_monthly_figures_each_get_a_verdict_and_their_scopes() {
    let table = "claim;date\n2,000+;2026-03-14\nabout 500;2026-03-14\n80%;2026-03-14\n\
        730;2026-05-03\n900;April 2026\n2,180;2026-03-14\nover 1,000;2026-03-14\nover 40;2026-04-30\n9,999;2026-03-14";
    let found = audited(&snapshot(&Scratch::new()), table);
    assert_eq!(
        found,
        json!([
            ["fits", "2026-03-14", "entries@2026-03-14"],
            ["fits", "2026-03-14", "servers@2026-03-14"],
            ["fits", "2026-03-14", "servers.no_repository@2026-03-14"],
            ["fits", "2026-05-03", "servers.new.2026-04@2026-05-03"],
            ["fits", "2026-04-01..2026-04-30", "servers@2026-04-30"],
            ["near", "2026-03-14", "entries@2026-03-14"],
            ["fits", "2026-03-14", "entries.new.2026-02@2026-03-14"],
            ["loose", "2026-04-30", "servers@2026-04-30"],
            ["no", "2026-03-14", null],
        ])
    );
}

#[test]
fn near_is_within_a_twentieth_of_the_printed_number_and_not_of_a_far_end_of_its_range() {
    let scratch = Scratch::new();
    let snapshot = snapshot(&scratch);
    let verdict = |claim: &str| {
        let audit = snapshot.audit(claim.parse::<Claim>().unwrap(), "2026-03-14".parse().unwrap());
        let scopes = audit.unwrap().scopes;
        let entries = scopes.iter().find(|it| it.reading.scope().starts_with("entries@")).unwrap();
        json!(entries.verdict)
    };
    // There were 2,100.
    assert_eq!(["over 2,180", "over 1,050", "about 1,850"].map(verdict), ["near", "loose", "no"]);
}

#[test]
fn a_table_gives_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let snapshot = snapshot(&scratch);
    let clean = audited(&snapshot, CLEAN);
    for table in [
        "\u{feff}Claims about MCP;;\r\n;;\r\nClaim;Date (UTC);Source\r\n2.000+;14.03.2026;x\r\n;;\r\n\
         About 500;14/3/26;y\r\n80 %;46095;\r\n\r\n",
        "SOURCE\tDATE\tCLAIM\rx\tMarch 14th, 2026\t2 000+\ry\tSat 14 Mar 2026\t~500\rz\t3/14/2026 0:00\t0.8",
        "| claim | date |\n|---|---|\n| 2k+ | 2026/03/14 |\n| c. 500 | 20260314 |\n| 80 percent | 2026-03-14T09:00:00Z |",
    ] {
        assert_eq!(audited(&snapshot, table), clean, "{table}");
    }
    let utf16 = "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    let claims = Claims::open(scratch.write("claims", Vec::from_iter(utf16))).unwrap();
    assert!(snapshot.audit_all(&claims).unwrap().complete);
}

#[test]
fn a_row_that_cannot_be_used_is_named_and_the_others_are_audited() {
    let scratch = Scratch::new();
    snapshot(&scratch);
    let rows =
        "\n500,03/04/2026,a\nlots,2026-03-14,b\n2,100,2026-03-14,c\n500,2027-01-01,d\n500,soon,e\n";
    scratch.write("claims.csv", format!("{CLEAN}{rows}"));
    let ran = scratch.run("audit s --claims claims.csv --json");
    for message in [
        "Row 6: the date `03/04/2026` is ambiguous: it could be 2026-03-04 or 2026-04-03",
        "Row 7: the claim cannot be read",
        "Row 8: it has a comma in a cell",
        "Row 9: the snapshot is of 2026-11-13",
        "Row 10: the date `soon` cannot be read",
    ] {
        ran.fails(3, message);
    }
    let claims = &ran.json(3)["claims"];
    assert_eq!([&claims[2]["verdict"], &claims[3]["verdict"]], ["fits", "unchecked"]);

    for (table, message) in [
        ("a,b\n1,2".into(), "no row has the headings"),
        ("claim,date\n".into(), "no claim below"),
        (format!("claim,date\n{}", "1,2026-03-14\n".repeat(1001)), "over 1000 claims"),
        (" ".repeat(5 << 20), "larger than 4 MiB"),
    ] {
        scratch.write("claims.csv", table);
        scratch.run("audit s --claims claims.csv").fails(2, message);
    }
}

#[test]
fn the_page_and_the_table_have_the_verdict_first_and_keep_a_source_as_text() {
    let scratch = Scratch::new();
    let digest = snapshot(&scratch).report().unwrap().manifest_sha256;
    let rows = "2100 servers,2026-03-14,=1+1 <b>\n500,2026-03-14,javascript:fail()\n";
    scratch.write("claims.csv", format!("{CLEAN}{rows}"));
    assert_eq!(scratch.run("audit s --claims claims.csv --html a.html --csv a.csv").status, 0);

    let (page, rows) = (scratch.read("a.html"), scratch.rows("a.csv"));
    assert!(page.contains("<strong>Fits:</strong> 2,000+") && page.contains(&digest), "{page}");
    assert!(page.contains("=1+1 &lt;b&gt;") && page.matches("<a href").count() == 1, "{page}");
    assert!(scratch.read("a.csv").starts_with("verdict,claim,date,scopes,"));
    assert_eq!([&rows[3]["source"], &rows[3]["manifest_sha256"]], ["'=1+1 <b>", &digest]);
    assert!(rows[3]["summary"].ends_with("It speaks of servers, but entries are versions."));
    scratch.run("audit s --claims claims.csv --csv claims.csv").fails(2, "named twice");
}
