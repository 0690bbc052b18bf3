//! Whose code a frame is: the user's, a library's or a runtime's.

use super::sites::{Frame, base_name};

/// In the order in which people want to see them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    User,
    /// Or the user's, with no line to show.
    Library,
    Interpreter,
    Runtime,
}

/// Where distributions keep their libraries.
const SYSTEM_MODULES: [&str; 5] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/nix/store/"];

/// Parts of the paths of the libraries that Python has installed.
const PYTHON_PACKAGES: [&str; 2] = ["/site-packages/", "/dist-packages/"];

/// The starts of the names of runtimes' libraries, wherever they are kept, and the same for interpreters.
const RUNTIME_LIBRARIES: &str = "libc.so libc- ld- libpthread libstdc++ libc++ libgcc_s libstd-";
const INTERPRETER_LIBRARIES: &str = "libpython libnode. libuv. libjvm. libjava. libnio. libjli.";

/// Programs in a `bin` folder, without their versions.
const INTERPRETERS: [&str; 4] = ["python", "node", "nodejs", "java"];

/// Parts of the paths of the runtimes' sources, which are inlined or linked into programs.
const RUNTIME_SOURCES: &str = "/usr/include/ /usr/lib/ /include/c++/ /sysdeps/ /libio/ /rustc/ /lib/rustlib/ \
    /usr/local/go/src/ /libexec/src/ /lib/python2. /lib/python3. /lib64/python3. <frozen";

/// The packages of Go's own library that lead to a system call. A build may trim their paths, but not their names.
const GO_PACKAGES: &str = "archive bufio bytes compress database encoding fmt internal io log net os runtime strings \
    sync syscall testing text time";

impl Frame {
    pub(super) fn owner(&self) -> Owner {
        let is_system = self.module.iter().any(|path| SYSTEM_MODULES.iter().any(|folder| path.starts_with(folder)));
        match self.line {
            _ if self.module.as_deref().is_some_and(is_interpreter) => Owner::Interpreter,
            _ if self.is_runtime() => Owner::Runtime,
            Some(_) if !is_system && !self.is_of_python_package() => Owner::User,
            _ => Owner::Library,
        }
    }

    /// Whether it is part of a language's runtime or standard library. So is code that was compiled as it ran.
    pub fn is_runtime(&self) -> bool {
        let has_runtime_source = |file: &String| RUNTIME_SOURCES.split(' ').any(|part| file.contains(part));
        self.module.as_deref().map_or(self.file.is_none(), is_runtime_module)
            || self.file.iter().any(has_runtime_source) && !self.is_of_python_package()
            || self.is_of_gos_library()
            || self.file.is_none() && self.function.as_deref().is_some_and(is_of_rusts_library)
    }

    fn is_of_python_package(&self) -> bool {
        self.file.iter().any(|file| PYTHON_PACKAGES.iter().any(|part| file.contains(part)))
    }

    fn is_of_gos_library(&self) -> bool {
        let (Some(file), Some(function)) = (&self.file, &self.function) else { return false };
        let package = function.split(['/', '.']).next();
        (file.ends_with(".go") || file.ends_with(".s")) && GO_PACKAGES.split(' ').any(|it| Some(it) == package)
    }
}

/// A release build has the names of functions, and no lines.
fn is_of_rusts_library(function: &str) -> bool {
    ["std::", "core::", "alloc::"].iter().any(|start| function.trim_start_matches(['<', '&']).starts_with(start))
}

fn is_runtime_module(path: &str) -> bool {
    RUNTIME_LIBRARIES.split(' ').any(|start| base_name(path).starts_with(start)) || is_interpreter(path)
}

fn is_interpreter(path: &str) -> bool {
    let name = base_name(path);
    let is_in = |folder: &str| path.strip_suffix(name).is_some_and(|rest| rest.ends_with(folder));
    INTERPRETER_LIBRARIES.split(' ').any(|start| name.starts_with(start))
        || is_in("/lib-dynload/")
        || is_in("/bin/") && INTERPRETERS.contains(&name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()))
}
