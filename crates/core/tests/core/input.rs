//! Bodies as they really arrive, and the limits on them.

use std::io::Write;

use flate2::write::GzEncoder;
use hookrail_core::enums::Reason;
use hookrail_core::limits;
use hookrail_core::read::{BodyError, Item};
use hookrail_core::request::Request;
use hookrail_core::settings::Source;

use crate::support::{FORM, contents, request, source};

const GZIP: (&str, &str) = ("Content-Encoding", "GZip");

fn shop(keys: &str) -> Source {
    source(&format!(
        "auth.scheme = 'none'\nunknown_types = 'archive'\n{keys}
         [sources.s.entities.order]\nid = '/id'\norder = 'version'\nposition = '/v'"
    ))
}

fn one(source: &Source, request: &Request) -> Item {
    let [item] = contents(source, request).unwrap().items.try_into().unwrap();
    item
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each event's path and entity id.
fn split(source: &Source, body: &str) -> Vec<String> {
    let items = contents(source, &request(&[], body)).unwrap().items;
    items
        .into_iter()
        .map(|item| format!("{} {}", item.path, item.reading.entity_id.unwrap_or_default()))
        .collect()
}

#[test]
fn every_spelling_of_a_body_is_the_same_event() {
    let (shop, clean) = (shop("json_field = 'payload'"), r#"{"id":"Käse","v":1}"#);
    let utf16 =
        Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    let expected = one(&shop, &request(&[], clean));
    assert_eq!(expected.reading.entity_id.as_deref(), Some("Käse"));
    for spelled in [
        request(&[("content-type", "Application/JSON; charset=\"UTF-8\";")], clean),
        request(&[("content-type", "application/vnd.api+json")], clean),
        request(
            &[("content-type", "text/plain")],
            "\u{feff}{\r\n \"v\": 1.0,\r\n \"id\": \"K\\u00e4se\"\r\n}\r\n",
        ),
        request(
            &[("content-type", "application/json; charset=ISO-8859-1")],
            b"{\"id\":\"K\xe4se\",\"v\":1}",
        ),
        request(&[], utf16),
        request(&[FORM], clean),
        request(&[FORM], "x=1&payload=%EF%BB%BF%7B%22id%22:+%22K%C3%A4se%22,%22v%22:1%7D\r\n"),
        request(&[GZIP], gzip(clean.as_bytes())),
        request(&[GZIP], [gzip(&clean.as_bytes()[..9]), gzip(&clean.as_bytes()[9..])].concat()),
    ] {
        let item = one(&shop, &spelled);
        assert_eq!((&item.key, &item.reading), (&expected.key, &expected.reading), "{spelled:?}");
    }
}

#[test]
fn a_form_is_a_flat_object_with_an_array_for_a_repeated_field() {
    let expected = r#"{"id":"K äse","v":"1","tag":["a","b"],"bare":""}"#;
    let latin = ("content-type", "application/x-www-form-urlencoded; charset=iso-8859-1");
    for form in [
        request(&[FORM], "\u{feff}id=K+%C3%A4se&v=1&tag=a&&tag=b&bare"),
        request(&[latin], "id=K%20%E4se&v=1&tag=a&tag=b&bare="),
    ] {
        assert_eq!(one(&shop(""), &form).payload.text(), expected);
    }
}

#[test]
fn data_keeps_what_no_string_or_float_could() {
    let body = r#"{"id":1,"v":1,"nul":"a\u0000b","half":"\ud83d","\udc00":1e999,"n":1234567890123456789012345}"#;
    let item = one(&shop(""), &request(&[], body));
    assert_eq!((item.reading.data.unwrap().text(), item.reading.defect), (body, None));
}

#[test]
fn an_id_is_exact_text_up_to_the_limit() {
    let read = |id: &str| one(&shop(""), &request(&[], format!(r#"{{"id":{id},"v":1}}"#))).reading;
    for id in ["42", "042", "gid://shop/Order/1?x=%41#y", "Größe 1", &"x".repeat(limits::ID_BYTES)]
    {
        assert_eq!(read(&format!("{id:?}")).entity_id.as_deref(), Some(id));
    }
    assert_eq!(
        read("1234567890123456789012345").entity_id.as_deref(),
        Some("1234567890123456789012345")
    );
    for (id, cause) in [
        (format!("{:?}", "x".repeat(1025)).as_str(), "limit of 1024 bytes"),
        ("{}", "not a string"),
        (r#""\ud83d""#, "surrogate"),
    ] {
        let defect = read(id).defect.unwrap();
        assert_eq!(defect.reason, Reason::Unreadable);
        assert!(
            defect.detail.contains("`id` (/id)") && defect.detail.contains(cause),
            "{defect:?}"
        );
    }
}

#[test]
fn a_body_that_cannot_be_read_gets_its_cause_and_is_not_quoted() {
    let packed = gzip(br#"{"id":"private"}"#);
    for (sent, cause) in [
        (request(&[], r#"{"id":"private"#), "not valid JSON"),
        (request(&[], r#"{"id":"private"} {}"#), "not valid JSON"),
        (request(&[], ""), "not valid JSON"),
        (request(&[], b"{\"id\":\"private\xe4\"}"), "name its charset"),
        (request(&[FORM], "id=private%E4"), "name its charset"),
        (request(&[GZIP], &packed[..packed.len() - 5]), "bad gzip"),
        (request(&[], "[".repeat(1_000_000)), "limit of 128 levels"),
    ] {
        let Err(BodyError::Malformed(message)) = contents(&shop(""), &sent) else {
            panic!("{cause}")
        };
        assert!(message.contains(cause) && !message.contains("private"), "{message}");
    }
    for header in [
        ("content-type", "application/xml"),
        ("content-type", "text/plain; charset=klingon"),
        ("content-encoding", "br"),
    ] {
        assert!(matches!(
            contents(&shop(""), &request(&[header], "{}")),
            Err(BodyError::Unsupported(_))
        ));
    }
}

#[test]
fn gzip_is_limited_after_unpacking() {
    let read = |size: usize| {
        contents(
            &shop("max_body = '1KiB'"),
            &request(&[GZIP], gzip(format!("{:size$}", "{}").as_bytes())),
        )
    };
    assert!(read(1024).is_ok());
    assert!(
        matches!(read(1025), Err(BodyError::TooLarge(message)) if message.contains("`max_body` (1024 bytes)"))
    );
}

#[test]
fn a_nested_batch_is_split_and_one_bad_item_spoils_nothing() {
    let source = shop("split = '/entry/*/items/*'\nevent_id = ['../../shop', '/id']");
    let body = r#"{"entry": [{"shop": "x", "items": [{"id": "a", "v": 1}, {"id": "b", "v": {}}]},
                             {"items": []}, {}, {"shop": "y", "items": [7, {"id": "a", "v": 1}]}]}"#;
    assert_eq!(
        split(&source, body),
        ["/entry/0/items/0 a", "/entry/0/items/1 b", "/entry/3/items/0 ", "/entry/3/items/1 a"]
    );
    let items = contents(&source, &request(&[], body)).unwrap().items;
    assert_eq!([&items[0].key, &items[3].key].map(Option::as_deref), [Some("x:a"), Some("y:a")]);
    assert!(items[1].reading.has_defect(Reason::Unreadable) && items[0].reading.defect.is_none());

    let strict =
        contents(&shop("split = '/entry/*/items/*'\nunreadable = 'reject'"), &request(&[], body))
            .unwrap();
    assert_eq!(strict.items.len(), 3);
    assert!(strict.rejection.unwrap().contains("`position` (/v)"));
}

#[test]
fn a_body_without_the_batch_is_itself_the_event_and_an_empty_batch_has_none() {
    let source = shop("split = '/items/*'");
    assert_eq!(split(&source, r#"{"id": "a", "v": 1}"#), [" a"]);
    assert_eq!(split(&source, r#"{"items": []}"#), [""; 0]);
}

#[test]
fn otherwise_takes_only_what_holds_no_other_event() {
    let source = shop("split = { otherwise = '/*', rows = '/*/rows/*' }");
    let mut batch = [r#"{"id": "bare"}"#; 11];
    batch[10] = r#"{"id": "outer", "rows": [{"id": "row"}]}"#;
    let found = split(&source, &format!("[{}]", batch.join(",")));
    assert_eq!(found[..3], ["/10/rows/0 row", "/0 bare", "/1 bare"]);
    assert_eq!(found.len(), 11);
}

#[test]
fn a_split_over_members_names_each() {
    let source = shop("split = '/content/{name}'\nevent_type = 'split:name'");
    let body = r#"{"content": {"a/b": {"id": 1}, "none": null, "c": {"id": 2}, "c": {"id": 3}}}"#;
    assert_eq!(split(&source, body), ["/content/a~1b 1", "/content/c 3"]);
    assert_eq!(contents(&source, &request(&[], body)).unwrap().items[0].reading.event_type, "a/b");
}

#[test]
fn a_batch_is_limited_in_items_and_in_what_is_attached() {
    let rows = |count: usize| format!("[{}]", vec!["{}"; count].join(","));
    let source = shop("split = '/*/*'");
    let read = |counts: [usize; 2]| {
        contents(&source, &request(&[], format!("[{}]", counts.map(rows).join(","))))
    };
    assert_eq!(read([limits::ITEMS - 1, 1]).unwrap().items.len(), limits::ITEMS);
    for counts in [[limits::ITEMS, 1], [100_000, 0]] {
        assert!(
            matches!(read(counts), Err(BodyError::TooLarge(message)) if message.contains("limit of 10000 events"))
        );
    }

    let source = shop("split = '/rows/*'\nattach = { pad = 'root:/pad' }\nmax_body = '2KiB'");
    let read = |count| {
        contents(
            &source,
            &request(&[], format!(r#"{{"pad": "{:900}", "rows": {}}}"#, "", rows(count))),
        )
    };
    assert!(read(2).unwrap().items.iter().all(|item| item.payload.get("pad").is_some()));
    assert!(matches!(read(3), Err(BodyError::TooLarge(message)) if message.contains("`attach`")));
}
