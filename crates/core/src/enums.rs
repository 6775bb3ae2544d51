//! The closed vocabularies that settings, tables, metrics and the API share.

/// Defines an enum whose variants are written in snake case everywhere outside the program.
#[macro_export]
macro_rules! enums {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($variants:tt)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        $(#[$meta])*
        $visibility enum $name { $($variants)* }

        impl $name {
            /// Every variant, in the order of declaration.
            pub const ALL: &'static [Self] = <Self as strum::VariantArray>::VARIANTS;

            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}

enums! {
    /// Where an event stands.
    #[derive(utoipa::ToSchema)]
    pub enum Status { Pending, Held, Applied, Ignored, Failed, Review }
}

enums! {
    /// Why an event was not simply applied.
    #[derive(utoipa::ToSchema)]
    pub enum Reason {
        /// It is older than the entity.
        Late,
        /// The entity already has this content at this position.
        Repeat,
        /// An earlier number of the sequence is missing.
        Gap,
        /// The entity has other content at this position.
        SamePosition,
        ForbiddenTransition,
        /// Its order against other evidence cannot be known.
        Ambiguous,
        UnknownType,
        UnknownState,
        Unreadable,
        FutureTimestamp,
        /// Its key is that of an event with another type, entity, position or state.
        KeyReused,
        /// It does not match the source's `accept`.
        Filtered,
        /// An answer of the provider's API, or an operator's decision, covers it.
        Superseded,
        Dismissed,
        /// Its entity was erased before it was decided.
        Erased,
        /// Processing it failed until the retries ran out.
        Error,
        /// It is a patch that would take its entity past a limit of size.
        TooLarge,
        /// It was listed in another API version than that of the source's webhooks.
        OtherVersion,
    }
}

enums! {
    /// Why an entity may not be in its newest state.
    #[derive(utoipa::ToSchema)]
    pub enum Flag { Ambiguous, Conflict, Failed, Gap, Missing, Unread }
}

enums! {
    /// What an event says about its entity.
    #[derive(Default, utoipa::ToSchema)]
    pub enum Meaning { #[default] Snapshot, Create, Patch, Delete, Fact, Signal }
}

impl Meaning {
    /// Whether the event writes the entity's content, and so has to be put in order.
    pub fn writes(self) -> bool {
        !matches!(self, Self::Fact | Self::Signal)
    }
}

enums! {
    /// What makes one event newer than another.
    pub enum Order { Version, Sequence, Timestamp, State }
}

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum EffectType { Changed, Fact, Compensation, Event }
}

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum EffectStatus { Pending, Delivered, Dead, Skipped, Withheld }
}

enums! {
    /// It is critical if events are not getting through.
    #[derive(Default, utoipa::ToSchema)]
    pub enum Urgency { #[default] Warning, Critical }
}

enums! {
    /// What a token may do. Each role includes those before it.
    #[derive(utoipa::ToSchema)]
    pub enum Role { Viewer, Reader, Operator, Admin }
}
