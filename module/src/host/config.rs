//! Settings that CONFIG and the config file reach.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_longlong, c_void};
use std::rc::Rc;
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleString};

use super::{ERR, Loader, OK, Str, guard, quote};

/// A number or a switch.
pub type Setting<T> = Rc<Cell<T>>;

/// A setting that reads back as it was typed. The crate's version leaks on every CONFIG GET.
pub struct TextSetting<T> {
    value: Cell<T>,
    typed: RefCell<Option<Str>>,
    parse: fn(&[u8]) -> Result<T, &'static str>,
}

impl<T: Copy> TextSetting<T> {
    pub fn get(&self) -> T {
        self.value.get()
    }
}

impl Loader {
    /// Keeps a setting alive for as long as the server can use the pointer.
    fn lend<T: Any>(&mut self, setting: &Rc<T>) -> *mut c_void {
        self.settings.push(setting.clone());
        Rc::as_ptr(setting).cast_mut().cast()
    }

    pub fn text_setting<T: Default + 'static>(
        &mut self,
        name: &CStr,
        default: &CStr,
        parse: fn(&[u8]) -> Result<T, &'static str>,
    ) -> Rc<TextSetting<T>> {
        let setting = Rc::new(TextSetting { value: Cell::default(), typed: None.into(), parse });
        // SAFETY: the server copies both strings, and the callbacks fit the lent setting.
        unsafe {
            api!(RedisModule_RegisterStringConfig)(
                self.ctx.0,
                name.as_ptr(),
                default.as_ptr(),
                0,
                Some(get_text::<T>),
                Some(set_text::<T>),
                None,
                self.lend(&setting),
            );
        }
        setting
    }

    /// A size, which may be written as `16mb`.
    pub fn bytes_setting(&mut self, name: &CStr, default: i64, max: i64) -> Setting<c_longlong> {
        let setting = Setting::default();
        // SAFETY: the server copies the name, and the callbacks fit the lent setting.
        unsafe {
            api!(RedisModule_RegisterNumericConfig)(
                self.ctx.0,
                name.as_ptr(),
                default,
                raw::REDISMODULE_CONFIG_MEMORY,
                0,
                max,
                Some(get::<c_longlong>),
                Some(set::<c_longlong>),
                None,
                self.lend(&setting),
            );
        }
        setting
    }

    /// A yes-or-no setting that is off by default. Off is zero.
    pub fn switch_setting(&mut self, name: &CStr) -> Setting<c_int> {
        let setting = Setting::default();
        // SAFETY: the server copies the name, and the callbacks fit the lent setting.
        unsafe {
            api!(RedisModule_RegisterBoolConfig)(
                self.ctx.0,
                name.as_ptr(),
                0,
                0,
                Some(get::<c_int>),
                Some(set::<c_int>),
                None,
                self.lend(&setting),
            );
        }
        setting
    }

    /// Gives each setting its value from the config file, or its default.
    pub fn load_settings(&mut self) -> Result<(), &'static str> {
        // SAFETY: the context is the one of OnLoad.
        match unsafe { api!(RedisModule_LoadConfigs)(self.ctx.0) } {
            OK => Ok(()),
            _ => Err("one of its settings has a bad value"),
        }
    }
}

unsafe extern "C" fn get<T: Copy>(_: *const c_char, setting: *mut c_void) -> T {
    // SAFETY: the server returns the pointer that was lent with this callback.
    unsafe { &*setting.cast::<Cell<T>>() }.get()
}

unsafe extern "C" fn set<T>(
    _: *const c_char,
    value: T,
    setting: *mut c_void,
    _: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: the server returns the pointer that was lent with this callback.
    unsafe { &*setting.cast::<Cell<T>>() }.set(value);
    OK
}

unsafe extern "C" fn get_text<T>(_: *const c_char, setting: *mut c_void) -> *mut RedisModuleString {
    // SAFETY: the server returns the pointer that was lent with this callback.
    let setting = unsafe { &*setting.cast::<TextSetting<T>>() };
    let typed = guard(|| setting.typed.borrow().as_ref().map(Str::raw));
    typed.ok().flatten().unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn set_text<T>(
    _: *const c_char,
    text: *mut RedisModuleString,
    setting: *mut c_void,
    error: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: the server returns the pointer that was lent with this callback.
    let setting = unsafe { &*setting.cast::<TextSetting<T>>() };
    // SAFETY: the text lives through this call.
    let text = unsafe { &Str::borrow(&text, 1)[0] };
    let applied = guard(|| {
        setting.value.set((setting.parse)(text)?);
        setting.typed.replace(Some(text.clone()));
        Ok(())
    });
    let Err(reason) = applied.unwrap_or(Err("could not be set")) else { return OK };
    let reason = format!("{reason} (got {})", quote(text));
    let reason = mem::ManuallyDrop::new(Str::new(reason.as_bytes()));
    // SAFETY: the server takes over the reference.
    unsafe { *error = reason.raw() };
    ERR
}
