//! The table's rows as data.

use std::fmt;

/// What an option is set on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Manager,
    /// The manager's fleet. In a file, these options lose their prefix and go under `[fleet]`.
    Fleet,
    Lane,
    Pipeline,
    Workload,
    /// A workload whose limit is elastic.
    Elastic,
    Mapping,
}

/// Whether an option can change while its manager runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Live,
    Fixed,
}

/// The values of its type that an option takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Range {
    Any,
    AboveZero,
    UpTo19,
    /// From 1 to 100.
    Percent,
}

/// What an option's value looks like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Flag,
    FlagOrPath,
    /// A path in an attribute, and a name elsewhere.
    Path,
    /// Only code can give one.
    Function,
    Text,
    Texts,
    /// With the name of its primitive type.
    Number(&'static str),
    Duration,
    Rate,
    /// It is evaluated at each call, from the function's arguments.
    Expression,
    /// The name of one of `workload`'s enums, and its variants.
    Choice(&'static str, &'static [&'static str]),
}

#[rustfmt::skip]
macro_rules! kind {
    (Option<$some:tt>) => { kind!($some) };
    (bool) => { Kind::Flag };
    (FlagOrPath) => { Kind::FlagOrPath };
    (Reference) => { Kind::Path };
    (ThreadHook) => { Kind::Function };
    (AlgorithmFactory) => { Kind::Function };
    (String) => { Kind::Text };
    (StoreUrl) => { Kind::Text };
    (Texts) => { Kind::Texts };
    (Duration) => { Kind::Duration };
    (RateText) => { Kind::Rate };
    (Expression) => { Kind::Expression };
    (Lane) => { Kind::Choice("Lane", &["BestEffort", "WillBlock", "CpuIntense", "WellBehaved"]) };
    (QueueDiscipline) => { Kind::Choice("QueueDiscipline", &["Fifo", "Unqueued", "Priority", "Fair", "AdaptiveLifo"]) };
    (WhenFull) => { Kind::Choice("WhenFull", &["Reject", "DropOldest", "Block"]) };
    (InvocationType) => { Kind::Choice("InvocationType", &["Blocking", "NonBlocking", "Either"]) };
    ($number:ident) => { Kind::Number(stringify!($number)) };
}

struct Row {
    name: &'static str,
    kind: Kind,
    places: &'static [Place],
    /// `None` if only an attribute takes it.
    setting: Option<(Change, Range)>,
    example: &'static str,
}

macro_rules! keys {
    (
        settings { $(
            $key:ident $name:ident [$($ty:tt)+] $default:tt [$($place:ident)+]
            $change:ident $range:ident $example:literal $($doc:literal)?;
        )* }
        attributes_only { $(
            $other:ident $other_name:ident [$other_ty:tt] [$($other_place:ident)+] $other_example:literal;
        )* }
    ) => {
        /// An option.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Key { $($key,)* $($other,)* }

        const ALL: &[Key] = &[$(Key::$key,)* $(Key::$other,)*];

        const ROWS: &[Row] = &[
            $(Row {
                name: stringify!($name),
                kind: kind!($($ty)+),
                places: &[$(Place::$place),+],
                setting: Some((Change::$change, Range::$range)),
                example: $example,
            },)*
            $(Row {
                name: stringify!($other_name),
                kind: kind!($other_ty),
                places: &[$(Place::$other_place),+],
                setting: None,
                example: $other_example,
            },)*
        ];
    };
}

crate::table!(keys);

impl Key {
    /// The options of any of these places, in the table's order.
    pub fn of(places: &[Place]) -> impl Iterator<Item = Self> + Clone {
        ALL.iter().copied().filter(|key| places.iter().any(|place| key.is_of(*place)))
    }

    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    pub fn is_of(self, place: Place) -> bool {
        self.row().places.contains(&place)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Its key within its table of a file.
    pub fn name_in_file(self) -> &'static str {
        self.name()
            .strip_prefix("fleet_")
            .filter(|_| self.is_of(Place::Fleet))
            .unwrap_or(self.name())
    }

    pub fn kind(self) -> Kind {
        self.row().kind
    }

    /// Whether the runtime keeps it. The others shape what an attribute expands to.
    pub fn is_setting(self) -> bool {
        self.row().setting.is_some()
    }

    pub fn is_fixed(self) -> bool {
        matches!(self.row().setting, Some((Change::Fixed, _)))
    }

    pub fn range(self) -> Range {
        self.row().setting.map_or(Range::Any, |(_, range)| range)
    }

    /// The option as it might be written in an attribute, for messages.
    pub fn example(self) -> String {
        match self.row().example {
            "" => self.name().to_owned(),
            value => format!("{} = {value}", self.name()),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name())
    }
}
