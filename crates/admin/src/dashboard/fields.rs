//! The controls of filters and of actions' forms, and the links between a list's pages.

use hookrail_store::reports::totals::{List, Total};

use super::prelude::*;

/// How many pages back an address remembers.
const TRAIL: usize = 50;
/// Stands in the trail for the first page, which has no cursor.
const FIRST_PAGE: &str = "-";

#[derive(Template)]
#[template(path = "field.html")]
pub struct Field {
    name: &'static str,
    label: &'static str,
    control: Control,
    value: String,
}

enum Control {
    Text,
    Time,
    Check,
    /// With the label of choosing nothing, if that is allowed; and each value with its label.
    Choice(Option<&'static str>, Vec<(String, String)>),
}

impl Field {
    fn new(name: &'static str, label: &'static str, control: Control) -> Self {
        Self { name, label, control, value: String::new() }
    }

    pub fn text(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Text)
    }

    pub fn time(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Time)
    }

    pub fn check(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Check)
    }

    /// Of words of the vocabulary.
    pub fn word(name: &'static str, label: &'static str, words: &[impl ToString]) -> Self {
        let options = words.iter().map(|word| (word.to_string(), show::spaced(word.to_string())));
        Self::new(name, label, Control::Choice(Some("Any"), options.collect()))
    }

    /// Of names from the settings.
    pub fn name<'a>(
        name: &'static str,
        label: &'static str,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let options = names.into_iter().map(|name| (name.clone(), name.clone()));
        Self::new(name, label, Control::Choice(Some("Any"), options.collect()))
    }

    /// What choosing nothing is called; `None` if something must be chosen.
    pub fn or(mut self, nothing: Option<&'static str>) -> Self {
        if let Control::Choice(label, _) = &mut self.control {
            *label = nothing;
        }
        self
    }

    pub fn filled(mut self, params: &Params) -> Self {
        self.value = params.get(self.name).unwrap_or_default().into();
        match &mut self.control {
            Control::Time => {
                let time = params
                    .time(self.name)
                    .map(|time| time.strftime("%Y-%m-%dT%H:%M:%S").to_string());
                self.value = time.unwrap_or_default();
            }
            // A value that is not on offer must not quietly become "any", which is a wider scope.
            Control::Choice(_, options)
                if params.has(self.name)
                    && !options.iter().any(|(value, _)| *value == self.value) =>
            {
                options.push((self.value.clone(), self.value.clone()));
            }
            _ => {}
        }
        self
    }
}

#[derive(Template)]
#[template(path = "filters.html")]
pub struct Filters {
    path: String,
    /// Those in plain view, and those that are folded away while none of them is set.
    first: Vec<Field>,
    more: Vec<Field>,
    pub narrowed: bool,
}

impl Filters {
    fn is_unfolded(&self) -> bool {
        self.more.iter().any(|field| !field.value.is_empty())
    }
}

#[derive(Template)]
#[template(path = "pager.html")]
pub struct Pager {
    total: Option<Total>,
    pub first: Option<String>,
    previous: Option<String>,
    pub next: Option<String>,
}

impl Visit {
    pub fn filters(&self, first: Vec<Field>, more: Vec<Field>) -> Filters {
        let fill = |fields: Vec<Field>| {
            fields.into_iter().map(|field| field.filled(&self.query)).collect()
        };
        let narrowed = !self.query.without(PAGING).is_empty();
        Filters { path: self.request.path().into(), first: fill(first), more: fill(more), narrowed }
    }

    pub fn sources(&self) -> Field {
        Field::name("source", "Source", self.settings.sources.keys())
    }

    pub fn pager(&self, next: &Option<String>) -> Pager {
        let page = |cursor: &str, trail: &[&str]| {
            let cursor = Some(cursor).filter(|cursor| *cursor != FIRST_PAGE);
            let trail = trail[trail.len().saturating_sub(TRAIL)..].join(".");
            self.here(&self.query.with_some("cursor", cursor).with("back", trail))
        };
        let cursor = self.query.get("cursor");
        let trail: Vec<_> =
            self.query.get("back").into_iter().flat_map(|it| it.split('.')).collect();
        let onward = [&trail[..], &[cursor.unwrap_or(FIRST_PAGE)]].concat();
        Pager {
            total: None,
            first: cursor.map(|_| page(FIRST_PAGE, &[])),
            previous: trail.split_last().map(|(cursor, trail)| page(cursor, trail)),
            next: next.as_ref().map(|cursor| page(cursor, &onward)),
        }
    }

    /// The same, with the length of the whole list.
    pub async fn counted<T>(&self, page: &Page<T>, list: List<'_>) -> Result<Pager> {
        let total = match page.next.is_some() || self.query.has("cursor") {
            true => self.admin.total(list).await?,
            false => Total::Exactly(page.items.len() as i64),
        };
        Ok(Pager {
            total: Some(total).filter(|it| *it != Total::Exactly(0)),
            ..self.pager(&page.next)
        })
    }
}

pub fn times() -> [Field; 2] {
    [Field::time("since", "From (UTC)"), Field::time("until", "Before (UTC)")]
}
