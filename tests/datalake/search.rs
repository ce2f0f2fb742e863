//! Ranges given by date, time or `latest`.

use firestellar::ledger::Ledger;
use firestellar::source::Bound;
use jiff::{SignedDuration, Timestamp};

use crate::support::lake::{Lake, LakeServer};
use crate::support::process::{firestellar, run};
use crate::support::rpc::RpcServer;
use crate::support::{sample, standalone};
use crate::{block_numbers, fetch, open};

/// By ledger number.
fn close_times() -> Vec<Timestamp> {
    let close_time = |xdr: &Vec<u8>| Ledger::parse(xdr, &standalone()).unwrap().close_time_millis() as i64;
    [0, 0]
        .into_iter()
        .chain(sample().iter().map(close_time))
        .map(|at| Timestamp::from_millisecond(at).unwrap())
        .collect()
}

#[test]
fn bounds_parse_as_people_type_them() {
    let noon = Bound::Time("2026-06-01T12:30:00Z".parse().unwrap());
    for (text, bound) in [
        ("63000000", Bound::Ledger(63_000_000)),
        ("20260601", Bound::Ledger(20_260_601)),
        (" Latest\r", Bound::Latest),
        ("2026-06-01", Bound::Day(jiff::civil::date(2026, 6, 1))),
        ("2026-06-01T12:30:00Z", noon),
        ("2026-06-01t12:30", noon),
        ("2026-06-01 12:30:00 UTC", noon),
        ("2026-06-01T14:30:00+02:00", noon),
    ] {
        assert_eq!(text.parse::<Bound>().unwrap(), bound, "{text}");
    }
    for text in ["", "-1", "4294967296", "2026-02-30", "01-06-2026", "yesterday", "2026-06-01T12:30[Asia/Tokyo]"] {
        assert!(text.parse::<Bound>().is_err(), "{text}");
    }
}

#[tokio::test]
async fn a_time_gives_the_ledgers_that_closed_within_the_range() {
    let (lake, times) = (Lake::of_sample(1, 100), close_times());
    let (source, instant) = (open(&lake.url()).await, SignedDuration::from_millis(1));
    for sequence in [2, 3, 100, 165, 166, 329] {
        let time = times[sequence as usize];
        assert_eq!(Bound::Time(time).first(&source).await.unwrap(), sequence);
        assert_eq!(Bound::Time(time).last(&source).await.unwrap(), sequence);
        assert_eq!(Bound::Time(time + instant).first(&source).await.unwrap(), sequence + 1);
        assert_eq!(Bound::Time(time + instant).last(&source).await.unwrap(), sequence);
    }
    assert_eq!(Bound::Time(times[330]).last(&source).await.unwrap(), 330);
    assert_eq!(Bound::Time(times[2] - instant).first(&source).await.unwrap(), 2);
    assert!(Bound::Time(times[2] - instant).last(&source).await.is_err());
    assert!(Bound::Time(times[330] + instant).last(&source).await.is_err());
}

#[test]
fn a_day_runs_from_midnight_to_midnight() {
    let (lake, times) = (Lake::of_sample(1, 100), close_times());
    let days: Vec<_> = times.iter().map(|time| time.to_string()[..10].to_owned()).collect();
    assert_ne!(days[2], days[330], "the sample spans a midnight");
    let server = LakeServer::start(lake.path());
    let first_day = fetch(&server.url, &format!("{0} --stop-block {0}", days[2])).succeeded();
    let rest = fetch(&server.url, &format!("{} --stop-block latest", days[330])).succeeded();
    for (lines, day) in [(first_day.stdout, &days[2]), (rest.stdout, &days[330])] {
        assert_eq!(block_numbers(&lines), (2..=330).filter(|&at| days[at as usize] == *day).collect::<Vec<_>>());
    }
    fetch(&server.url, &format!("2 --stop-block {}", days[330])).failed(1, &["past its latest ledger, 330"]);
    let backwards = format!("{} --stop-block {}", days[330], days[2]);
    fetch(&server.url, &backwards).failed(2, &[&format!("no ledger from {} to --stop-block {}", days[330], days[2])]);
}

#[test]
fn rpc_searches_too_and_never_jumps_forward() {
    let (server, times) = (RpcServer::start(&sample()[98..], &standalone()), close_times());
    let fetch = |range: &str| run(firestellar(&format!("fetch rpc {range} --state-dir= --endpoints")).arg(&server.url));
    let lines = fetch(&format!("{} --stop-block {}", times[200], times[203])).succeeded().stdout;
    assert_eq!(block_numbers(&lines), [200, 201, 202, 203]);
    assert_eq!(block_numbers(&fetch("latest --stop-block latest").succeeded().stdout), [330]);
    fetch(&times[50].to_string()).failed(1, &["past its oldest ledger, 100"]);
}

#[test]
fn a_file_cannot_be_searched() {
    run(&mut firestellar("fetch sample --stop-block latest")).failed(2, &["--stop-block must be a ledger number"]);
}
