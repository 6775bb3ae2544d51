//! Senders that are slow, or send a great deal at once.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::*;

/// A request of which only the headers and these bytes are sent.
fn begin(stack: &Stack, length: usize, start: &[u8]) -> TcpStream {
    let mut stream =
        TcpStream::connect(stack.gateway.ingest.trim_start_matches("http://")).unwrap();
    write!(stream, "POST /in/shop HTTP/1.1\r\nhost: test\r\ncontent-length: {length}\r\n\r\n")
        .unwrap();
    stream.write_all(start).unwrap();
    stream
}

fn status(mut stream: TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

fn large(entity: &str, bytes: usize) -> serde_json::Value {
    let mut event = change(entity, 1);
    event["padding"] = "x".repeat(bytes).into();
    event
}

#[test]
fn slow_senders_get_408_and_hold_up_nobody() {
    let stack = Stack::start(format!(
        "gateway.body_memory = '5MiB'\n{}",
        source("shop", "read_timeout = '3s'", BY_VERSION)
    ));
    let slow = Vec::from_iter((0..200).map(|_| begin(&stack, 4 << 20, b"{\"id\":")));

    assert_eq!(stack.post("shop", &large("o_1", 1 << 20)), 200);
    assert!(slow.into_iter().map(status).all(|status| status == "408"));
    assert_eq!(stack.database.count("deliveries"), 1);
}

#[test]
fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let stack = Stack::start(source("shop", "max_body = '1MiB'\nread_timeout = '1h'", BY_VERSION));
    assert_eq!(status(begin(&stack, (1 << 20) + 1, b"")), "413");

    let mut endless =
        TcpStream::connect(stack.gateway.ingest.trim_start_matches("http://")).unwrap();
    write!(endless, "POST /in/shop HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n")
        .unwrap();
    (0..17).for_each(|_| _ = write!(endless, "10000\r\n{}\r\n", "x".repeat(0x10000)));
    assert_eq!(status(endless), "413");
}

#[test]
#[cfg(target_os = "linux")]
fn many_large_bodies_at_once_are_all_stored_in_bounded_memory() {
    let stack = Stack::start(format!(
        "gateway.body_memory = '4MiB'\n{}",
        source("shop", "read_timeout = '1m'", BY_VERSION)
    ));
    let peak = || {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", stack.gateway.pid())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    };
    let body = large("ENTITY", 2 << 20).to_string();
    let bodies = (0..64).map(|number| body.replacen("ENTITY", &format!("o_{number}"), 2));
    let (requests, before) =
        (Vec::from_iter(bodies.map(|body| (signed(body.as_bytes()), body))), peak());
    let answers = in_parallel(64, &requests, |(headers, body)| {
        stack.send("shop", headers, body.clone()).status
    });

    assert_eq!(answers, [200; 64]);
    // They are 128 MiB, and each is held about three times over while it is stored.
    assert!(peak() - before < 80 << 20, "{} MiB more", (peak() - before) >> 20);
}

#[test]
fn strangers_who_stall_hold_only_what_they_sent_and_never_another_sources_share() {
    let patient = "max_body = '8MiB'\nread_timeout = '10m'";
    let sources = source("shop", patient, BY_VERSION) + &source("other", patient, BY_VERSION);
    let stack = Stack::start(format!("gateway.body_memory = '4MiB'\n{sources}"));
    let mut chunked =
        TcpStream::connect(stack.gateway.ingest.trim_start_matches("http://")).unwrap();
    write!(chunked, "POST /in/shop HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n")
        .unwrap();
    write!(chunked, "12000\r\n{}\r\n", "x".repeat(0x12000)).unwrap();
    let _declared = begin(&stack, 8 << 20, &[b'x'; 70_000]);
    assert_eq!(
        ["shop", "other"].map(|source| stack.post(source, &large("o_1", 1 << 20))),
        [200; 2]
    );

    // Far more than there is, for as long as the gateway takes any of it.
    let _flood = Vec::from_iter((0..6).map(|_| {
        let mut stream = begin(&stack, 8 << 20, b"");
        stream.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
        let _ = stream.write_all(&vec![b'x'; 2 << 20]);
        stream
    }));
    assert_eq!([1, 6].map(|size| stack.post("other", &large(&fresh(), size << 20))), [200; 2]);
    assert_eq!(stack.post("shop", &change("small", 1)), 200);
}
