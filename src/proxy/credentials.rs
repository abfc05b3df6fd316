//! Credentials: the only way in, and how a request is attributed. They reveal nothing of the call's id.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use subtle::ConstantTimeEq;

use crate::network::CallId;
use crate::sync::{Arc, Mutex};
use crate::wait::Slot;
use crate::{Ending, EnvironmentId};

/// What a process presents to the proxy. They are valid until this is dropped.
///
/// Dropping it also drops the requests that are being held under it, as when their process is killed. Requests that
/// were allowed go on.
pub struct Credentials {
    keyring: Keyring,
    address: SocketAddr,
    user: String,
    bearer: Arc<Bearer>,
}

/// Whoever has one set of credentials.
pub(super) struct Bearer {
    password: String,
    pub(super) call: Option<CallId>,
    pub(super) environment: Option<EnvironmentId>,
    /// What becomes of its held requests, once it is known.
    pub(super) revoked: Slot<Ending>,
}

#[derive(Clone, Default)]
pub(super) struct Keyring(Arc<Mutex<ValidCredentials>>);

#[derive(Default)]
struct ValidCredentials {
    by_user: BTreeMap<String, Arc<Bearer>>,
    issued: u64,
}

impl Keyring {
    pub(super) fn issue(
        &self,
        address: SocketAddr,
        secret: u128,
        call: Option<CallId>,
        environment: Option<EnvironmentId>,
    ) -> Credentials {
        let bearer = Arc::new(Bearer { password: format!("{secret:032x}"), call, environment, revoked: Slot::new() });
        let mut valid = self.0.lock();
        valid.issued += 1;
        let user = format!("p{}", valid.issued);
        valid.by_user.insert(user.clone(), bearer.clone());
        Credentials { keyring: self.clone(), address, user, bearer }
    }

    pub(super) fn verify(&self, user: &[u8], password: &[u8]) -> Option<Arc<Bearer>> {
        let bearer = self.0.lock().by_user.get(str::from_utf8(user).ok()?)?.clone();
        bool::from(bearer.password.as_bytes().ct_eq(password)).then_some(bearer)
    }
}

impl Credentials {
    /// The user name. It is no secret.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The password.
    pub fn password(&self) -> &str {
        &self.bearer.password
    }

    /// For `http_proxy` and `https_proxy`: `http://USER:PASSWORD@127.0.0.1:PORT`.
    pub fn http_url(&self) -> String {
        self.url("http")
    }

    /// For `all_proxy`: `socks5h://USER:PASSWORD@127.0.0.1:PORT`. The `h` makes a client send names, which rules know,
    /// and not addresses.
    pub fn socks_url(&self) -> String {
        self.url("socks5h")
    }

    /// Ends them because their process ended normally. Its held requests are withdrawn, and its call is not cancelled.
    pub fn withdraw(self) {
        self.revoke(Ending::Withdrawn);
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}:{}@{}", self.user, self.password(), self.address)
    }

    fn revoke(&self, ending: Ending) {
        self.keyring.0.lock().by_user.remove(&self.user);
        self.bearer.revoked.publish(ending);
    }
}

impl Drop for Credentials {
    fn drop(&mut self) {
        self.revoke(Ending::Dropped);
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}
