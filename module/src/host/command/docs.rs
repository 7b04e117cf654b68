//! What COMMAND DOCS and COMMAND INFO say, from which redis-cli makes its hints.

use std::ffi::{CStr, c_int};
use std::{mem, ptr};

use redis_module::raw::{self, RedisModuleCommandArg, RedisModuleCommandKeySpec};

use super::{Arg, ArgKind, Rights, Spec};
use crate::host::OK;

/// Builds a list that ends in a zeroed entry, and keeps it alive in `lists`.
fn raw_args(
    args: &[Arg],
    lists: &mut Vec<Vec<RedisModuleCommandArg>>,
) -> *mut RedisModuleCommandArg {
    // SAFETY: the struct is pointers and integers, for which zero is valid.
    let zeroed: RedisModuleCommandArg = unsafe { mem::zeroed() };
    let mut list = Vec::new();
    for arg in args.iter().flat_map(Arg::spliced) {
        list.push(RedisModuleCommandArg {
            name: arg.name.as_ptr(),
            type_: raw_kind(arg.kind),
            key_spec_index: if arg.kind == ArgKind::Key { arg.token.is_some().into() } else { -1 },
            token: arg.token.map_or(ptr::null(), CStr::as_ptr),
            flags: raw_flags(arg),
            subargs: if arg.parts.is_empty() {
                ptr::null_mut()
            } else {
                raw_args(arg.parts, lists)
            },
            ..zeroed
        });
    }
    list.push(zeroed);
    let pointer = list.as_mut_ptr();
    lists.push(list);
    pointer
}

fn raw_kind(kind: ArgKind) -> raw::RedisModuleCommandArgType {
    match kind {
        ArgKind::Text => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
        ArgKind::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
        ArgKind::Key => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
        ArgKind::Keyword => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
        ArgKind::OneOf => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
        ArgKind::AllOf | ArgKind::Splice => {
            raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK
        }
    }
}

fn raw_flags(arg: &Arg) -> c_int {
    let optional = if arg.is_optional { raw::REDISMODULE_CMD_ARG_OPTIONAL } else { 0 };
    let repeated = if arg.is_repeated { raw::REDISMODULE_CMD_ARG_MULTIPLE } else { 0 };
    (optional | repeated) as c_int
}

/// The first key, the keys after a keyword if there are any, and a zeroed end.
fn key_specs(spec: &Spec) -> [RedisModuleCommandKeySpec; 3] {
    // SAFETY: the struct is pointers and integers, for which zero is valid.
    let [mut first, mut more, end]: [RedisModuleCommandKeySpec; 3] = unsafe { mem::zeroed() };
    if spec.rights == Rights::NoKey {
        return [first, more, end];
    }
    first.flags = spec.rights.key_flags().into();
    first.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    first.bs.index.pos = 1;
    if let Some(keyword) = spec.keys_after() {
        more.flags = first.flags;
        more.begin_search_type =
            raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
        more.bs.keyword.keyword = keyword.as_ptr();
        more.bs.keyword.startfrom = 2;
        more.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
        more.fk.range.lastkey = -1;
        more.fk.range.keystep = 1;
    }
    [first, more, end]
}

/// # Safety
/// `command` was just created.
pub(super) unsafe fn describe(command: *mut raw::RedisModuleCommand, spec: &Spec) -> bool {
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<RedisModuleCommandArg>(),
    };
    let mut lists = Vec::new();
    let mut key_specs = key_specs(spec);
    let key: &[Arg] = if spec.rights == Rights::NoKey { &[] } else { &[Arg::key()] };
    let info = raw::RedisModuleCommandInfo {
        version: &version,
        summary: spec.summary.as_ptr(),
        complexity: spec.complexity.as_ptr(),
        since: spec.since.as_ptr(),
        history: ptr::null_mut(),
        // Every command reads the clock.
        tips: c"nondeterministic_output".as_ptr(),
        arity: spec.arity,
        key_specs: key_specs.as_mut_ptr(),
        args: raw_args(&[key, spec.positional, spec.options].concat(), &mut lists),
    };
    // SAFETY: everything that `info` points to is alive, and the server copies it.
    unsafe { api!(RedisModule_SetCommandInfo)(command, &info) == OK }
}
