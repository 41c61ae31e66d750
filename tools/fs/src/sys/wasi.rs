use std::io::{Error, ErrorKind, Result};

use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

use super::{Entry, Kind, Stat, relative};

/// An open file or folder.
pub struct Handle(Descriptor);

impl Handle {
    pub fn root() -> Result<Self> {
        preopens::get_directories().pop().map(|(root, _)| Self(root)).ok_or(ErrorKind::PermissionDenied.into())
    }

    pub fn open(&self, path: &str) -> Result<Self> {
        self.open_with(path, OpenFlags::empty(), DescriptorFlags::READ)
    }

    pub fn write(&self, path: &str, mut bytes: &[u8]) -> Result<()> {
        const MAX_WRITE: usize = 1 << 20;
        let file = self.open_with(path, OpenFlags::CREATE | OpenFlags::TRUNCATE, DescriptorFlags::WRITE)?;
        let mut offset = 0;
        while !bytes.is_empty() {
            let written = file.0.write(&bytes[..bytes.len().min(MAX_WRITE)], offset).map_err(error)?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            bytes = &bytes[written as usize..];
            offset += written;
        }
        Ok(())
    }

    fn open_with(&self, path: &str, how: OpenFlags, access: DescriptorFlags) -> Result<Self> {
        self.0.open_at(PathFlags::SYMLINK_FOLLOW, relative(path), how, access).map(Self).map_err(error)
    }

    /// At most `length` bytes, and whether they are known to be the last.
    pub fn read(&self, offset: u64, length: usize) -> Result<(Vec<u8>, bool)> {
        self.0.read(length as u64, offset).map_err(error)
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let (stream, mut entries) = (self.0.read_directory().map_err(error)?, Vec::new());
        loop {
            match stream.read_directory_entry() {
                Ok(Some(entry)) => entries.push(Entry { name: entry.name, kind: kind(entry.type_) }),
                Ok(None) => return Ok(entries),
                // A name that is not UTF-8 cannot be passed to any tool.
                Err(ErrorCode::IllegalByteSequence) => {}
                Err(code) => return Err(error(code)),
            }
        }
    }

    pub fn stat(&self) -> Result<Stat> {
        self.0.stat().map(stat).map_err(error)
    }

    /// A link at `path` is not followed.
    pub fn stat_at(&self, path: &str) -> Result<Stat> {
        self.0.stat_at(PathFlags::empty(), relative(path)).map(stat).map_err(error)
    }

    pub fn create_folder(&self, path: &str) -> Result<()> {
        self.0.create_directory_at(relative(path)).map_err(error)
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.rename_at(relative(from), &self.0, relative(to)).map_err(error)
    }

    pub fn remove_file(&self, path: &str) -> Result<()> {
        self.0.unlink_file_at(relative(path)).map_err(error)
    }

    pub fn remove_folder(&self, path: &str) -> Result<()> {
        self.0.remove_directory_at(relative(path)).map_err(error)
    }
}

fn stat(stat: DescriptorStat) -> Stat {
    Stat { kind: kind(stat.type_), size: stat.size }
}

fn kind(kind: DescriptorType) -> Kind {
    match kind {
        DescriptorType::RegularFile => Kind::File,
        DescriptorType::Directory => Kind::Folder,
        DescriptorType::SymbolicLink => Kind::Link,
        _ => Kind::Special,
    }
}

fn error(code: ErrorCode) -> Error {
    let kind = match code {
        ErrorCode::Access | ErrorCode::NotPermitted | ErrorCode::ReadOnly => ErrorKind::PermissionDenied,
        ErrorCode::NoEntry => ErrorKind::NotFound,
        ErrorCode::Exist => ErrorKind::AlreadyExists,
        ErrorCode::IsDirectory => ErrorKind::IsADirectory,
        ErrorCode::NotDirectory => ErrorKind::NotADirectory,
        ErrorCode::NotEmpty => ErrorKind::DirectoryNotEmpty,
        ErrorCode::Loop => return Error::other("its links form a loop"),
        other => return Error::other(other.message().split(", similar").next().unwrap_or_default().to_lowercase()),
    };
    kind.into()
}
