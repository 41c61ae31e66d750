//! `wasi:filesystem` on our own file layer. This only translates; the layer decides.
//!
//! wasmtime's bindings are reused. Their resource types are mere labels here: the table holds an
//! [`OpenFile`] for each `Descriptor` and a [`Listing`] for each `DirectoryEntryStream`.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use toolcell_core::{Code, Error};
use toolcell_effects::files::{Entry, Errno, Fault, Handle, Kind, MAX_READ, Open, Stat, View};
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::file_streams::{Reader, Writer};
use crate::cell::Cell;

/// Over all the folders that a cell is listing at one time.
const MAX_LISTED: usize = 1_000_000;

type Fd = Resource<Descriptor>;

#[derive(Clone)]
pub struct Files {
    view: Option<Arc<Mutex<View>>>,
    listed: usize,
}

impl Files {
    pub fn new(view: Option<View>) -> Self {
        Self { view: view.map(|view| Arc::new(Mutex::new(view))), listed: 0 }
    }

    /// For when the cell, and with it every open file, is gone.
    pub fn into_view(self) -> Option<View> {
        self.view.and_then(Arc::into_inner).map(Mutex::into_inner)
    }
}

/// Stays open until its descriptor and all its streams are dropped.
pub struct OpenFile {
    view: Arc<Mutex<View>>,
    handle: Handle,
    flags: DescriptorFlags,
}

impl OpenFile {
    pub fn with<T>(&self, operation: impl FnOnce(&mut View, Handle) -> T) -> T {
        operation(&mut self.view.lock(), self.handle)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.with(View::close);
    }
}

struct Listing {
    entries: std::vec::IntoIter<Entry>,
    size: usize,
}

impl Cell {
    fn file(&self, fd: &Fd) -> FsResult<&Arc<OpenFile>> {
        Ok(self.table.get(&Resource::<Arc<OpenFile>>::new_borrow(fd.rep()))?)
    }

    fn on<T>(&self, fd: &Fd, operation: impl FnOnce(&mut View, Handle) -> Result<T, Fault>) -> FsResult<T> {
        self.file(fd)?.with(operation).map_err(|fault| match fault {
            Fault::Errno(errno) => error_code(errno).into(),
            Fault::Fatal(reason) => FsError::trap(reason),
        })
    }

    fn hold(&mut self, file: OpenFile) -> wasmtime::Result<Fd> {
        Ok(Resource::new_own(self.table.push(Arc::new(file))?.rep()))
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(fd)?.clone();
        if !file.flags.contains(DescriptorFlags::WRITE) {
            return Err(ErrorCode::BadDescriptor.into());
        }
        Ok(self.table.push(Box::new(Writer { file, offset }) as DynOutputStream)?)
    }
}

impl preopens::Host for Cell {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let Some(view) = self.files.view.clone() else { return Ok(vec![]) };
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        Ok(vec![(self.hold(OpenFile { view, handle: View::ROOT, flags })?, "/".into())])
    }
}

impl types::Host for Cell {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(&mut self, error: Resource<wasmtime::Error>) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref().copied())
    }
}

impl types::HostDescriptor for Cell {
    async fn open_at(
        &mut self,
        fd: Fd,
        lookup: PathFlags,
        path: String,
        how: OpenFlags,
        mut flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let write = flags.contains(DescriptorFlags::WRITE);
        let open = Open {
            read: flags.contains(DescriptorFlags::READ) || !write,
            write,
            create: how.contains(OpenFlags::CREATE),
            exclusive: how.contains(OpenFlags::EXCLUSIVE),
            truncate: how.contains(OpenFlags::TRUNCATE),
            directory: how.contains(OpenFlags::DIRECTORY),
            follow: follows(lookup),
        };
        if open.directory {
            flags |= DescriptorFlags::MUTATE_DIRECTORY;
        }
        let handle = self.on(&fd, |view, at| view.open(at, &path, open))?;
        let view = self.file(&fd)?.view.clone();
        self.hold(OpenFile { view, handle, flags }).map_err(FsError::trap)
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete(Resource::<Arc<OpenFile>>::new_own(fd.rep()))?;
        Ok(())
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.on(&fd, |view, file| view.read(file, offset, length.try_into().unwrap_or(usize::MAX)))?;
        let at_end = (bytes.len() as u64) < length.min(MAX_READ as u64);
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.on(&fd, |view, file| view.write(file, offset, &bytes)).map(|()| bytes.len() as u64)
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let file = self.file(&fd)?.clone();
        Ok(self.table.push(Box::new(Reader { file, offset }) as DynInputStream)?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        self.on(&fd, |view, file| view.set_len(file, size))
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let entries = self.on(&fd, View::list)?;
        self.files.listed += entries.len();
        if self.files.listed > MAX_LISTED {
            let message = format!("the tool holds listings of more than {MAX_LISTED} files");
            return Err(FsError::trap(Error::new(Code::Limit, message).hint("tell the tool's author")));
        }
        Ok(Resource::new_own(self.table.push(Listing { size: entries.len(), entries: entries.into_iter() })?.rep()))
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(self.file(&fd)?.flags)
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        self.on(&fd, View::stat).map(|stat| descriptor_type(stat.kind))
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.on(&fd, View::stat).map(descriptor_stat)
    }

    async fn stat_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.on(&fd, |view, at| view.stat_at(at, &path, follows(lookup))).map(descriptor_stat)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.on(&fd, View::stat).map(identity)
    }

    async fn metadata_hash_at(&mut self, fd: Fd, lookup: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        self.on(&fd, |view, at| view.stat_at(at, &path, follows(lookup))).map(identity)
    }

    async fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(self.on(&a, View::stat)?.id == self.on(&b, View::stat)?.id)
    }

    async fn set_times(&mut self, fd: Fd, _accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        system_time(modified)?.map_or(Ok(()), |time| self.on(&fd, |view, file| view.set_modified(file, time)))
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        lookup: PathFlags,
        path: String,
        _accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let Some(time) = system_time(modified)? else { return Ok(()) };
        self.on(&fd, |view, at| view.set_modified_at(at, &path, follows(lookup), time))
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on(&fd, |view, at| view.create_dir(at, &path))
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on(&fd, |view, at| view.remove_dir(at, &path))
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on(&fd, |view, at| view.remove_file(at, &path))
    }

    async fn rename_at(&mut self, fd: Fd, path: String, to_fd: Fd, to_path: String) -> FsResult<()> {
        let to = self.file(&to_fd)?.handle;
        self.on(&fd, |view, at| view.rename(at, &path, to, &to_path))
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.on(&fd, |view, at| view.read_link(at, &path))
    }

    async fn link_at(&mut self, _: Fd, _: PathFlags, _: String, fd: Fd, path: String) -> FsResult<()> {
        self.on(&fd, |view, at| view.link(at, &path))
    }

    async fn symlink_at(&mut self, fd: Fd, _target: String, path: String) -> FsResult<()> {
        self.on(&fd, |view, at| view.link(at, &path))
    }

    // Nothing reaches the disk before the commit, which syncs by itself.

    async fn sync(&mut self, _: Fd) -> FsResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, _: Fd) -> FsResult<()> {
        Ok(())
    }

    async fn advise(&mut self, _: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }
}

impl types::HostDirectoryEntryStream for Cell {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let entry = self.table.get_mut(&Resource::<Listing>::new_borrow(stream.rep()))?.entries.next();
        Ok(entry.map(|Entry { name, kind }| DirectoryEntry { type_: descriptor_type(kind), name }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.files.listed -= self.table.delete(Resource::<Listing>::new_own(stream.rep()))?.size;
        Ok(())
    }
}

fn follows(lookup: PathFlags) -> bool {
    lookup.contains(PathFlags::SYMLINK_FOLLOW)
}

fn system_time(time: NewTimestamp) -> FsResult<Option<SystemTime>> {
    match time {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(SystemTime::now())),
        NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => {
            let time = UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds.min(999_999_999)));
            Ok(Some(time.ok_or(ErrorCode::Overflow)?))
        }
    }
}

fn identity(stat: Stat) -> MetadataHashValue {
    MetadataHashValue { lower: stat.id, upper: 0 }
}

fn descriptor_stat(stat: Stat) -> DescriptorStat {
    let datetime = |time: Option<SystemTime>| {
        let since = time?.duration_since(UNIX_EPOCH).ok()?;
        Some(Datetime { seconds: since.as_secs(), nanoseconds: since.subsec_nanos() })
    };
    DescriptorStat {
        type_: descriptor_type(stat.kind),
        link_count: 1,
        size: stat.size,
        data_access_timestamp: datetime(stat.accessed),
        data_modification_timestamp: datetime(stat.modified),
        status_change_timestamp: datetime(stat.changed),
    }
}

fn descriptor_type(kind: Kind) -> DescriptorType {
    match kind {
        Kind::File => DescriptorType::RegularFile,
        Kind::Directory => DescriptorType::Directory,
        Kind::Symlink => DescriptorType::SymbolicLink,
        Kind::Other => DescriptorType::Unknown,
    }
}

pub fn error_code(errno: Errno) -> ErrorCode {
    match errno {
        Errno::Access => ErrorCode::Access,
        Errno::NoEntry => ErrorCode::NoEntry,
        Errno::Exist => ErrorCode::Exist,
        Errno::NotDirectory => ErrorCode::NotDirectory,
        Errno::IsDirectory => ErrorCode::IsDirectory,
        Errno::NotEmpty => ErrorCode::NotEmpty,
        Errno::Invalid => ErrorCode::Invalid,
        Errno::Loop => ErrorCode::Loop,
        Errno::NameTooLong => ErrorCode::NameTooLong,
        Errno::BadDescriptor => ErrorCode::BadDescriptor,
        Errno::NotPermitted => ErrorCode::NotPermitted,
        Errno::Unsupported => ErrorCode::Unsupported,
        Errno::Io => ErrorCode::Io,
    }
}
