//! Where logins are kept.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mcpbelt_core::internal::opaque_debug;

use crate::files::VersionedFile;
use crate::{BoxError, lock};

/// How often a file that another process has locked is tried.
const POLL: Duration = Duration::from_millis(20);

/// Whose login it is, and to what.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Key {
    /// The account's name.
    pub account: String,
    /// The server's URL, without a query.
    pub server: String,
}

/// Held by whoever may change a login, until it is dropped.
pub type Lock = Box<dyn Send>;

/// A place for logins. Each is a short, secret text with a version of its own.
pub trait Store: Send + Sync + 'static {
    /// The login as it was last saved, by any process.
    fn load<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Option<String>, BoxError>>;

    /// Replaces the login all at once, or removes it. The caller holds its [`lock`](Self::lock).
    fn save<'s>(
        &'s self,
        key: &'s Key,
        login: Option<String>,
    ) -> BoxFuture<'s, Result<(), BoxError>>;

    /// Waits until nobody who shares the store holds this login's lock, and takes it. A refresh
    /// token may be spent only once, so the lock is held during a refresh.
    fn lock<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Lock, BoxError>>;
}

/// One user's logins in a store. The default has a new [`MemoryStore`].
///
/// ```
/// use mcpbelt_client::Http;
/// use mcpbelt_client::auth::{Account, FileStore};
///
/// let ada = Account::new(FileStore::new("credentials.json")).named("ada");
/// let server = Http::new("https://tools.example.com/mcp").oauth(|oauth| oauth.account(&ada));
/// ```
#[derive(Clone)]
pub struct Account {
    pub(super) store: Arc<dyn Store>,
    name: String,
}

impl Account {
    /// The account `default`, which is the local user's.
    pub fn new(store: impl Store) -> Self {
        Self { store: Arc::new(store), name: "default".into() }
    }

    /// Another account of the same store.
    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { store: self.store.clone(), name: name.into() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its login to a server is kept under.
    pub fn key(&self, server: impl Into<String>) -> Key {
        Key { account: self.name.clone(), server: server.into() }
    }
}

impl Default for Account {
    fn default() -> Self {
        Self::new(MemoryStore::default())
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name).finish()
    }
}

/// Logins that end with the process.
#[derive(Default)]
pub struct MemoryStore(Mutex<HashMap<Key, Slot>>);

opaque_debug!(MemoryStore);

#[derive(Default)]
struct Slot {
    login: Option<String>,
    mutex: Arc<tokio::sync::Mutex<()>>,
}

impl Store for MemoryStore {
    fn load<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Option<String>, BoxError>> {
        Box::pin(async { Ok(lock(&self.0).get(key).and_then(|slot| slot.login.clone())) })
    }

    fn save<'s>(
        &'s self,
        key: &'s Key,
        login: Option<String>,
    ) -> BoxFuture<'s, Result<(), BoxError>> {
        Box::pin(async {
            lock(&self.0).entry(key.clone()).or_default().login = login;
            Ok(())
        })
    }

    fn lock<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Lock, BoxError>> {
        let mutex = lock(&self.0).entry(key.clone()).or_default().mutex.clone();
        Box::pin(async { Ok(Box::new(mutex.lock_owned().await) as Lock) })
    }
}

/// Logins in a JSON file that only its owner can read, which processes may share. Its locks are
/// files beside it.
#[derive(Debug, Clone)]
pub struct FileStore(Arc<Path>);

/// By account, and then by server.
type Logins = BTreeMap<String, BTreeMap<String, String>>;

impl FileStore {
    /// The file and its folder are made when the first login is saved.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        Self(std::path::absolute(&file).unwrap_or(file).into())
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(VersionedFile) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let file = self.0.clone();
        let work = move || work(VersionedFile { file: &file, version: 1, field: "accounts" });
        let done = tokio::task::spawn_blocking(work).await?;
        done.map_err(|error| format!("{}: {error}", self.0.display()).into())
    }
}

impl Store for FileStore {
    fn load<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Option<String>, BoxError>> {
        let Key { account, server } = key.clone();
        Box::pin(self.with_file(move |versioned_file| {
            Ok(versioned_file
                .read::<Logins>()?
                .get_mut(&account)
                .and_then(|own| own.remove(&server)))
        }))
    }

    fn save<'s>(
        &'s self,
        key: &'s Key,
        login: Option<String>,
    ) -> BoxFuture<'s, Result<(), BoxError>> {
        let Key { account, server } = key.clone();
        let change = move |logins: &mut Logins| {
            let own = logins.entry(account).or_default();
            match login {
                Some(login) => own.insert(server, login),
                None => own.remove(&server),
            };
            logins.retain(|_, own| !own.is_empty());
        };
        Box::pin(self.with_file(|versioned_file| versioned_file.update(change)))
    }

    fn lock<'s>(&'s self, key: &'s Key) -> BoxFuture<'s, Result<Lock, BoxError>> {
        let name = crate::ids::digest(&(&key.account, &key.server));
        Box::pin(async {
            let file = self.with_file(|versioned_file| {
                let folder = versioned_file.file.with_extension("locks");
                std::fs::create_dir_all(&folder)?;
                File::create(folder.join(name))
            });
            let file = file.await?;
            // To block instead would leave a thread waiting after its caller has given up.
            loop {
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
                    Err(TryLockError::Error(error)) => return Err(error.into()),
                    Ok(()) => return Ok(Box::new(file) as Lock),
                }
            }
        })
    }
}
