//! A client that keeps cookies and sends forms, and nothing more of a browser.

use std::collections::BTreeMap;

use crate::support::*;

#[derive(Clone)]
pub struct Visitor {
    pub base: String,
    pub cookies: BTreeMap<String, String>,
    pub headers: Headers,
}

impl Visitor {
    pub fn of(gateway: &Process) -> Self {
        Self { base: gateway.ops.clone(), cookies: BTreeMap::new(), headers: Vec::new() }
    }

    #[track_caller]
    pub fn signed_in(stack: &Stack, role: &str) -> Self {
        let mut visitor = Self::of(&stack.gateway);
        assert_eq!(visitor.sign_in(&token(role), "").status, 303);
        visitor
    }

    pub fn sign_in(&mut self, token: &str, next: &str) -> Answer {
        let proof = self.proof("/sign-in");
        self.post("/sign-in", &[("csrf", &proof), ("token", token), ("next", next)])
    }

    pub fn is_signed_in(&mut self) -> bool {
        self.get("/").status == 200
    }

    pub fn get(&mut self, path: &str) -> Answer {
        self.send("GET", path, String::new())
    }

    #[track_caller]
    pub fn page(&mut self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        answer.text()
    }

    /// Just these fields.
    pub fn post(&mut self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let body =
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))));
        self.send("POST", path, body.join("&"))
    }

    /// An action's form, with its proof and a reason.
    pub fn submit(&mut self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let proof = self.proof("/nowhere");
        self.post(path, &[&[("csrf", &*proof), ("reason", "a test")], fields].concat())
    }

    /// The page that an action leads to.
    #[track_caller]
    pub fn act(&mut self, path: &str, fields: &[(&str, &str)]) -> String {
        let answer = self.submit(path, fields);
        assert_eq!(answer.status, 303, "{path}: {}", answer.text());
        self.page(answer.header("location"))
    }

    pub fn proof(&mut self, path: &str) -> String {
        values(&self.get(path).text(), "name=\"csrf\" value").remove(0)
    }

    fn send(&mut self, method: &str, path: &str, body: String) -> Answer {
        let cookies =
            Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        let headers = [self.headers.clone(), vec![("cookie".into(), cookies.join("; "))]].concat();
        let answer = request(method, &format!("{}{path}", self.base), &headers, body);
        for line in answer.headers.get_all("set-cookie") {
            let (name, value) =
                line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        answer
    }
}

/// Of each attribute with this name.
pub fn values(html: &str, attribute: &str) -> Vec<String> {
    let value = |rest: &str| rest.split('"').next().unwrap().replace("&#38;", "&");
    html.split(&format!(" {attribute}=\"")).skip(1).map(value).collect()
}
