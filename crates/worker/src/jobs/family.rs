//! The entities that an erasure names, and those that descend from them through `parents`.

use std::collections::{BTreeMap, HashMap, HashSet};

use hookrail_core::event::Subject;
use hookrail_core::rules::Rules;
use hookrail_store::jobs::RunningJob;
use hookrail_store::{Result, Tx, entities};

/// How many entities are loaded at once.
const LOADED: usize = 100;

pub struct Family<'a> {
    source: &'a str,
    named: HashSet<Subject>,
    has_children: bool,
    /// Of the entities that have been looked at.
    parents: HashMap<Subject, Vec<Subject>>,
}

impl<'a> Family<'a> {
    pub fn of(job: &'a RunningJob, rules: &Rules) -> Self {
        let (source, kind) = (&*job.source, job.scope.kind.as_deref().unwrap_or_default());
        let is_parent = rules.entities.values().any(|child| child.parents.contains_key(kind));
        Self {
            source,
            named: job
                .scope
                .entity_ids
                .iter()
                .map(|id| Subject::of_entity(source, kind, id))
                .collect(),
            has_children: is_parent && !job.scope.only_copies,
            parents: HashMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    /// The subjects of these parents, if descent counts.
    pub fn subjects(&self, parents: &BTreeMap<String, String>) -> Vec<Subject> {
        let parents = parents.iter().filter(|_| self.has_children);
        parents.map(|(kind, id)| Subject::of_entity(self.source, kind, id)).collect()
    }

    /// Loads all the ancestors of these, for [`has`](Self::has).
    pub async fn trace(&mut self, tx: &mut Tx, mut wanted: Vec<Subject>) -> Result<()> {
        while self.has_children && !wanted.is_empty() {
            let mut page = wanted.split_off(wanted.len().saturating_sub(LOADED));
            page.retain(|it| {
                !self.parents.contains_key(it) && self.parents.insert(*it, Vec::new()).is_none()
            });
            for stored in entities::load(tx, &page).await? {
                let parents = self.subjects(stored.entity.parents());
                wanted.extend(&parents);
                self.parents.insert(stored.subject, parents);
            }
        }
        Ok(())
    }

    pub fn has(&self, subject: Subject) -> bool {
        let (mut line, mut seen) = (vec![subject], HashSet::new());
        while let Some(next) = line.pop() {
            if self.named.contains(&next) {
                return true;
            }
            line.extend(
                self.parents.get(&next).into_iter().flatten().filter(|it| seen.insert(**it)),
            );
        }
        false
    }
}
