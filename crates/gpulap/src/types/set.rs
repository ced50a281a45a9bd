//! Sets of named flags. `bitflags` would add its traits, its iterator and our bit values to the
//! public API, and its `contains`, `intersects`, `is_empty` and `iter` have other signatures.

/// Declares a set. `one` is what errors call a member.
macro_rules! set {
    (
        $(#[$about:meta])*
        pub struct $Set:ident, of $one:literal {
            $($(#[$doc:meta])* const $NAME:ident = $bits:expr;)+
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $Set(u64);

        impl $Set {
            $($(#[$doc])* pub const $NAME: Self = Self($bits);)+

            const NAMED: &[(&str, Self)] = &[$((stringify!($NAME), Self::$NAME)),+];

            /// Returns the empty set.
            pub const fn empty() -> Self {
                Self(0)
            }

            /// Returns the set of all flags that this release knows.
            pub const fn all() -> Self {
                Self($(Self::$NAME.0)|+)
            }

            /// Whether the set is empty.
            pub const fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// Whether the set has every flag of `other`.
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether the set has any flag of `other`.
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// The same as `|`, but usable in constants.
            #[must_use]
            pub const fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// Adds or removes the flags of `other`.
            pub fn set(&mut self, other: Self, is_in: bool) {
                *self = if is_in { *self | other } else { *self - other };
            }

            /// Iterates over the flags, each as a set of one.
            pub fn iter(self) -> impl Iterator<Item = Self> {
                Self::NAMED.iter().map(|&(_, one)| one).filter(move |&one| self.contains(one))
            }

            /// Iterates over the flags' names, in lower case.
            pub fn names(self) -> impl Iterator<Item = String> {
                let members = Self::NAMED.iter().filter(move |&&(_, one)| self.contains(one));
                members.map(|(name, _)| name.to_lowercase())
            }
        }

        set!(@operator $Set, BitOr::bitor, BitOrAssign::bitor_assign, |a, b| a | b);
        set!(@operator $Set, BitAnd::bitand, BitAndAssign::bitand_assign, |a, b| a & b);
        set!(@operator $Set, Sub::sub, SubAssign::sub_assign, |a, b| a & !b);

        impl FromIterator<Self> for $Set {
            fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
                sets.into_iter().fold(Self::empty(), Self::union)
            }
        }

        impl std::fmt::Display for $Set {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&Vec::from_iter(self.names()).join(", "))
            }
        }

        impl std::fmt::Debug for $Set {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(formatter, "{}({self})", stringify!($Set))
            }
        }

        impl std::str::FromStr for $Set {
            type Err = $crate::Error;

            fn from_str(list: &str) -> $crate::Result<Self> {
                let one = |name: &str| {
                    let found = Self::NAMED.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
                    found.map(|&(_, one)| one).ok_or_else(|| {
                        let all = Self::all();
                        error!(InvalidArgument, "{name:?} is not {}; use some of: {all}", $one)
                    })
                };
                list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(one).collect()
            }
        }
    };
    (
        @operator $Set:ident, $Trait:ident::$method:ident, $Assign:ident::$assign:ident,
        |$a:ident, $b:ident| $bits:expr
    ) => {
        impl std::ops::$Trait for $Set {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
let $a = self.0;
let $b = other.0;
                Self($bits)
            }
        }

        impl std::ops::$Assign for $Set {
            fn $assign(&mut self, other: Self) {
                *self = std::ops::$Trait::$method(*self, other);
            }
        }
    };
}
