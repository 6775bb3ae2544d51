//! What operators can do. Each action is declared once, in `catalog.rs`. The API's routes, the
//! dashboard's forms, the commands, the roles and the names in the audit log all come from there.

mod catalog;
pub mod parameters;

pub use self::catalog::{ACTIONS, Act, JobAction, RUN_FOR_REAL};
use self::parameters::Parameter;
use crate::enums::{Flag, Role};

#[derive(Debug)]
pub struct Action {
    /// Its form is at `/do/NAME`.
    pub name: &'static str,
    /// The lowest that may do it.
    pub role: Role,
    pub scope: ActionScope,
    /// What narrows the scope. Every action also takes a reason.
    pub parameters: &'static [Parameter],
    pub dry_run: Option<DryRun>,
    /// The command calls the first.
    pub routes: &'static [Route],
    /// The words after `hookrail`, and a flag if another action has the same words.
    pub command: Option<&'static str>,
    /// On a button.
    pub label: &'static str,
    /// Of its form.
    pub title: &'static str,
    /// One line, for `--help` and the API's reference.
    pub summary: &'static str,
    /// What will happen, as its form says before it does.
    pub consequence: &'static str,
    /// Something is lost for good.
    pub is_grave: bool,
}

impl Action {
    pub fn named(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().copied().find(|action| action.name == name)
    }

    pub fn takes(&self, parameter: &Parameter) -> bool {
        self.parameters.iter().any(|own| own.name == parameter.name)
    }
}

impl JobAction {
    /// Whether it goes through a provider's list or a file, and not through what is stored.
    pub fn lists(self) -> bool {
        matches!(self, Self::CatchUp | Self::Import)
    }

    /// Whether it finds its subjects by reading the source's payloads.
    pub fn searches(self) -> bool {
        matches!(self, Self::Search | Self::ErasePerson)
    }

    /// Whether it takes each entity as it is when its turn comes, so that a change since its dry
    /// run is no surprise.
    pub fn follows_changes(self) -> bool {
        matches!(self, Self::Reconcile | Self::Seed | Self::Resend)
    }
}

impl From<Act> for &'static Action {
    fn from(act: Act) -> Self {
        act.declaration()
    }
}

/// What an action is about. The API, the dashboard and the command line have code for each of
/// these, and none for any one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionScope {
    /// Events or entities of one source, which workers go through.
    Job(JobAction),
    /// Pending and dead effects.
    Effects(EffectAction),
    Destination {
        pauses: bool,
    },
    RunningJob,
    /// A job that was a dry run.
    DryRun,
    /// All that is stored of one entity.
    Entity,
    /// An entity that is erased.
    Erasure,
    Payload,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EffectAction {
    /// Sends dead and pending effects now, under the same idempotency keys.
    Retry,
    /// Gives up on effects, so that their entities' later ones go on.
    Skip,
}

impl From<EffectAction> for Act {
    fn from(action: EffectAction) -> Self {
        match action {
            EffectAction::Retry => Self::RetryEffects,
            EffectAction::Skip => Self::SkipEffects,
        }
    }
}

/// How an action's dry run is offered.
#[derive(Debug, Clone, Copy)]
pub struct DryRun {
    pub label: &'static str,
    pub help: &'static str,
}

/// A POST of the operator API. With a parameter in its path, it is about one thing.
#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub path: &'static str,
    /// Its `tags` and `operationId`, from which generated clients take their names.
    pub tag: &'static str,
    pub operation: &'static str,
    /// Several actions share it, and the request's `mode` is the name of one.
    pub by_mode: bool,
}

impl Route {
    pub fn names_one(&self) -> bool {
        self.path.contains('{')
    }
}

/// Which of the events and entities in its scope a job takes.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    pub events: Eligible,
    pub kinds: Kinds,
    /// Only entities with this flag.
    pub flag: Option<Flag>,
    /// A request about one event or entity waits briefly for the outcome.
    pub is_awaited: bool,
}

/// An event is open while it is in review, held or failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eligible {
    /// Those that were decided and not applied. A dismissal stands, unless the scope asks for just
    /// those.
    Unapplied,
    /// Open ones, and ignored ones too if the scope names an event or a status. An applied one
    /// that is named counts if an operator has applied another since.
    OpenOrNamed,
    /// And one that is named, if an operator had applied it.
    OpenOrUnknownState,
    All,
    /// The job is about entities. Events only narrow them down.
    OfEntities,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kinds {
    Any,
    /// Those with `order = "sequence"`.
    Sequenced,
    /// Those with `reconcile`. The scope may name entities that were never seen.
    Fetched,
}
