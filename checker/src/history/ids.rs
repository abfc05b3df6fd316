//! The numbers by which events refer to sessions, requests, calls and clients.

use std::ops::{Index, IndexMut};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The number of the next thing to be pushed onto `table`.
            pub fn next_in<T>(table: &[T]) -> Self {
                Self(table.len() as u32)
            }
        }

        impl From<$name> for u32 {
            fn from(number: $name) -> u32 {
                number.0
            }
        }

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl<T> Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, number: $name) -> &T {
                &self[number.0 as usize]
            }
        }

        impl<T> IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, number: $name) -> &mut T {
                &mut self[number.0 as usize]
            }
        }
    )*};
}

numbers! {
    /// Sessions in the order of their starts. A restart makes a new one.
    SessionNo
    /// Requests in the order of their arrival.
    RequestNo
    /// Calls in the order of their registration.
    CallNo
    /// On turmoil, network requests in the order of their sending. One gets its [`RequestNo`] if it arrives.
    ClientNo
}

/// Who is moving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Actor {
    /// A step itself, or somebody whom the history does not name.
    Scenario,
    Request(RequestNo),
    /// A task that the engine started on a request's behalf.
    Commit(RequestNo),
    Start(SessionNo),
    Refresh(SessionNo),
    Finish(CallNo),
    /// The task in which a session's proxy accepts connections.
    Listener(SessionNo),
    /// The proxy's task for the connection that this client opened. Once a request has arrived, it acts as that.
    Connection(ClientNo),
    /// Turmoil's links, clients and origins, which move together.
    Network,
}

impl Actor {
    pub fn request(self) -> Option<RequestNo> {
        if let Self::Request(request) | Self::Commit(request) = self { Some(request) } else { None }
    }
}
