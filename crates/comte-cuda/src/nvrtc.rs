//! Finds NVRTC, and compiles kernels to machine code with it. This needs no GPU.

use std::env;
use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;
use std::sync::OnceLock;

use comte_plan::BackendError;
use libloading::Library;

use crate::Result;
use crate::driver::{Driver, Handle, bindings};

const NAMES: [(u32, &str); 2] = if cfg!(windows) {
    [(13, "nvrtc64_130_0.dll"), (12, "nvrtc64_120_0.dll")]
} else {
    [(13, "libnvrtc.so.13"), (12, "libnvrtc.so.12")]
};

bindings!(Api {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
    nvrtcCompileProgram(Handle, c_int, *const *const c_char);
    nvrtcGetProgramLogSize(Handle, *mut usize);
    nvrtcGetProgramLog(Handle, *mut u8);
    nvrtcGetCUBINSize(Handle, *mut usize);
    nvrtcGetCUBIN(Handle, *mut u8);
    nvrtcDestroyProgram(*mut Handle);
});

pub(crate) struct Nvrtc {
    api: Api,
    version: (u32, u32),
    pub path: PathBuf,
    _builtins: Vec<Library>,
}

impl Nvrtc {
    /// The first one found that the driver, if there is one, can run the output of.
    pub fn get() -> Result<&'static Self> {
        static NVRTC: OnceLock<Result<Nvrtc>> = OnceLock::new();
        NVRTC.get_or_init(Self::find).as_ref().map_err(Clone::clone)
    }

    fn find() -> Result<Self> {
        let newest = Driver::get().and_then(Driver::version).map_or(u32::MAX, |(major, _)| major);
        let names = || NAMES.iter().filter(move |&&(major, _)| major <= newest).map(|&(_, name)| name);
        let open_in = |folder: PathBuf| names().find_map(|name| Self::open(folder.join(name)));
        if let Some(path) = env::var_os("COMTE_NVRTC").filter(|path| !path.is_empty()).map(PathBuf::from) {
            let found = if path.is_dir() { open_in(path.clone()) } else { Self::open(path.clone()) };
            let reason = "is not an NVRTC 12 or 13 that suits the driver, nor a folder with one; correct or unset it";
            return found.ok_or_else(|| BackendError::Device(format!("COMTE_NVRTC = {path:?} {reason}")));
        }
        let toolkit = |root: PathBuf| ["lib64", "lib", "bin"].map(|folder| root.join(folder));
        let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let system = [PathBuf::new(), "/usr/local/cuda/lib64".into()];
        let pip = |site: PathBuf| ["cu13", "cuda_nvrtc"].map(|name| site.join("nvidia").join(name)).map(toolkit);
        let known = PACKAGE_FOLDERS.get().cloned().unwrap_or_default();
        let pip = known.into_iter().chain(std::iter::once_with(site_packages).flatten()).flat_map(pip).flatten();
        roots.flat_map(toolkit).chain(system).chain(pip).find_map(open_in).ok_or_else(|| {
            BackendError::Device(format!("NVRTC, which compiles the kernels, was not found; {}", remedy(newest)))
        })
    }

    fn open(path: PathBuf) -> Option<Self> {
        // NVRTC loads its built-in functions by name, which fails in a folder that the system does not search.
        let beside = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let builtins = beside.filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."));
        // SAFETY: NVRTC is made to be loaded this way, and the pointers are to locals.
        unsafe {
            let api = Api::bind(Library::new(&path).ok()?).ok()?;
            let _builtins = builtins.filter_map(|file| Library::new(file.path()).ok()).collect();
            let (mut major, mut minor) = (0, 0);
            let known = (api.nvrtcVersion)(&mut major, &mut minor) == 0 && major >= 12;
            known.then_some(Self { api, version: (major as u32, minor as u32), path, _builtins })
        }
    }

    pub fn version_text(&self) -> String {
        format!("NVRTC {}.{}", self.version.0, self.version.1)
    }

    /// Whether it compiles for a GPU, and a driver can load the result.
    pub fn check(&self, architecture: (u32, u32), driver: (u32, u32)) -> Result<()> {
        let fault = if self.version.0 > driver.0 {
            format!("is newer than the driver, which runs CUDA {}.{}", driver.0, driver.1)
        } else if architecture.0 >= 10 && self.version < (12, 8) {
            "is older than the GPU".into()
        } else {
            return Ok(());
        };
        Err(BackendError::Device(format!("{} {fault}; {}", self.version_text(), remedy(driver.0))))
    }

    pub fn options((major, minor): (u32, u32)) -> [String; 2] {
        [format!("--gpu-architecture=sm_{major}{minor}"), "--std=c++17".into()]
    }

    /// A cubin.
    pub fn compile(&self, source: &str, architecture: (u32, u32)) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).expect("sources and options have no zero byte");
        let (source, options) = (text(source), Self::options(architecture).map(|option| text(&option)));
        let (api, options) = (&self.api, options.each_ref().map(|option| option.as_ptr()));
        let mut program = 0;
        // SAFETY: the strings outlive the program, and each buffer has the size that NVRTC asked for.
        let (image, log) = unsafe {
            let compiled = (api.nvrtcCreateProgram)(&mut program, source.as_ptr(), null(), 0, null(), null()) == 0
                && (api.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()) == 0;
            let [image, log] =
                [(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), (api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)].map(
                    |(size_of, get)| {
                        let mut size = 0;
                        let mut bytes = (size_of(program, &mut size) == 0 && size > 0).then(|| vec![0; size])?;
                        (get(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
                    },
                );
            (api.nvrtcDestroyProgram)(&mut program);
            (image.filter(|_| compiled), log.unwrap_or_default())
        };
        image.ok_or_else(|| {
            let log = String::from_utf8_lossy(&log);
            let reason = log.lines().find(|line| line.contains("error")).unwrap_or("no reason given");
            BackendError::Device(format!(
                "{} could not compile a kernel ({reason}); try a newer one",
                self.version_text()
            ))
        })
    }
}

fn remedy(driver: u32) -> String {
    let package = if driver == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
    format!("run `pip install --upgrade {package}`, or set COMTE_NVRTC to the library")
}

static PACKAGE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the package folders of the Python that has loaded this library, in which pip's NVRTC is looked for.
pub fn search_packages(folders: Vec<PathBuf>) {
    PACKAGE_FOLDERS.get_or_init(|| folders);
}

/// Where pip installs: for the environment that holds this program, the active one, and the Python on the path.
fn site_packages() -> Vec<PathBuf> {
    let own = env::args_os().next().map(PathBuf::from).into_iter().chain(env::current_exe().ok());
    let own = own.filter_map(|program| Some(program.parent()?.parent()?.to_owned())).filter(|root| root.is_absolute());
    let roots = own.chain(env::var_os("VIRTUAL_ENV").map(PathBuf::from));
    let versions = roots.filter_map(|root| root.join("lib").read_dir().ok()).flatten().flatten();
    let mut folders: Vec<PathBuf> = versions.map(|version| version.path().join("site-packages")).collect();
    let script = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";
    if let Ok(output) = Command::new("python3").args(["-I", "-c", script]).output() {
        folders.extend(String::from_utf8_lossy(&output.stdout).lines().map(Path::new).map(Path::to_owned));
    }
    folders
}
