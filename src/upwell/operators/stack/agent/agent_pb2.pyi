# ruff: noqa
# fmt: off
# mypy: ignore-errors
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PulumiErrorInfo(_message.Message):
    __slots__ = ("code", "reason", "message", "causes", "exit_code", "detail")
    class Cause(_message.Message):
        __slots__ = ("reason", "message", "urn", "type", "op")
        REASON_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        URN_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        reason: str
        message: str
        urn: str
        type: str
        op: str
        def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., urn: _Optional[str] = ..., type: _Optional[str] = ..., op: _Optional[str] = ...) -> None: ...
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    code: int
    reason: str
    message: str
    causes: _containers.RepeatedCompositeFieldContainer[PulumiErrorInfo.Cause]
    exit_code: int
    detail: str
    def __init__(self, code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., causes: _Optional[_Iterable[_Union[PulumiErrorInfo.Cause, _Mapping]]] = ..., exit_code: _Optional[int] = ..., detail: _Optional[str] = ...) -> None: ...

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PlainResult(_message.Message):
    __slots__ = ("error",)
    ERROR_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ...) -> None: ...

class VersionResult(_message.Message):
    __slots__ = ("error", "version")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    version: str
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ..., version: _Optional[str] = ...) -> None: ...

class ProjectInfo(_message.Message):
    __slots__ = ("name", "runtime", "backend")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    name: str
    runtime: str
    backend: str
    def __init__(self, name: _Optional[str] = ..., runtime: _Optional[str] = ..., backend: _Optional[str] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("program", "git", "archive", "folder", "project")
    class Files(_message.Message):
        __slots__ = ("files",)
        class FilesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        FILES_FIELD_NUMBER: _ClassVar[int]
        files: _containers.ScalarMap[str, str]
        def __init__(self, files: _Optional[_Mapping[str, str]] = ...) -> None: ...
    class Git(_message.Message):
        __slots__ = ("url", "ref", "dir", "shallow", "username", "password", "ssh_key", "known_hosts")
        URL_FIELD_NUMBER: _ClassVar[int]
        REF_FIELD_NUMBER: _ClassVar[int]
        DIR_FIELD_NUMBER: _ClassVar[int]
        SHALLOW_FIELD_NUMBER: _ClassVar[int]
        USERNAME_FIELD_NUMBER: _ClassVar[int]
        PASSWORD_FIELD_NUMBER: _ClassVar[int]
        SSH_KEY_FIELD_NUMBER: _ClassVar[int]
        KNOWN_HOSTS_FIELD_NUMBER: _ClassVar[int]
        url: str
        ref: str
        dir: str
        shallow: bool
        username: str
        password: str
        ssh_key: str
        known_hosts: str
        def __init__(self, url: _Optional[str] = ..., ref: _Optional[str] = ..., dir: _Optional[str] = ..., shallow: _Optional[bool] = ..., username: _Optional[str] = ..., password: _Optional[str] = ..., ssh_key: _Optional[str] = ..., known_hosts: _Optional[str] = ...) -> None: ...
    class Archive(_message.Message):
        __slots__ = ("url", "digest", "dir")
        URL_FIELD_NUMBER: _ClassVar[int]
        DIGEST_FIELD_NUMBER: _ClassVar[int]
        DIR_FIELD_NUMBER: _ClassVar[int]
        url: str
        digest: str
        dir: str
        def __init__(self, url: _Optional[str] = ..., digest: _Optional[str] = ..., dir: _Optional[str] = ...) -> None: ...
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    GIT_FIELD_NUMBER: _ClassVar[int]
    ARCHIVE_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    program: FetchRequest.Files
    git: FetchRequest.Git
    archive: FetchRequest.Archive
    folder: str
    project: ProjectInfo
    def __init__(self, program: _Optional[_Union[FetchRequest.Files, _Mapping]] = ..., git: _Optional[_Union[FetchRequest.Git, _Mapping]] = ..., archive: _Optional[_Union[FetchRequest.Archive, _Mapping]] = ..., folder: _Optional[str] = ..., project: _Optional[_Union[ProjectInfo, _Mapping]] = ...) -> None: ...

class FetchResult(_message.Message):
    __slots__ = ("error", "project")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    project: ProjectInfo
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ..., project: _Optional[_Union[ProjectInfo, _Mapping]] = ...) -> None: ...

class WhoAmIResult(_message.Message):
    __slots__ = ("error", "user", "organizations", "url")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ORGANIZATIONS_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    user: str
    organizations: _containers.RepeatedScalarFieldContainer[str]
    url: str
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ..., user: _Optional[str] = ..., organizations: _Optional[_Iterable[str]] = ..., url: _Optional[str] = ...) -> None: ...

class SelectStackRequest(_message.Message):
    __slots__ = ("name", "create", "secrets_provider")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CREATE_FIELD_NUMBER: _ClassVar[int]
    SECRETS_PROVIDER_FIELD_NUMBER: _ClassVar[int]
    name: str
    create: bool
    secrets_provider: str
    def __init__(self, name: _Optional[str] = ..., create: _Optional[bool] = ..., secrets_provider: _Optional[str] = ...) -> None: ...

class SelectStackResult(_message.Message):
    __slots__ = ("error", "name", "url")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    name: str
    url: str
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ..., name: _Optional[str] = ..., url: _Optional[str] = ...) -> None: ...

class SetAllConfigRequest(_message.Message):
    __slots__ = ("stack", "items")
    class Item(_message.Message):
        __slots__ = ("key", "value", "secret", "path", "json")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        SECRET_FIELD_NUMBER: _ClassVar[int]
        PATH_FIELD_NUMBER: _ClassVar[int]
        JSON_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        secret: bool
        path: bool
        json: bool
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ..., secret: _Optional[bool] = ..., path: _Optional[bool] = ..., json: _Optional[bool] = ...) -> None: ...
    STACK_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    stack: str
    items: _containers.RepeatedCompositeFieldContainer[SetAllConfigRequest.Item]
    def __init__(self, stack: _Optional[str] = ..., items: _Optional[_Iterable[_Union[SetAllConfigRequest.Item, _Mapping]]] = ...) -> None: ...

class OperationId(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class OperationRequest(_message.Message):
    __slots__ = ("id", "stack", "message", "parallel", "target", "target_dependents", "replace", "refresh", "expect_no_changes", "continue_on_error", "remove", "idle_timeout_seconds", "expect_no_refresh_changes")
    ID_FIELD_NUMBER: _ClassVar[int]
    STACK_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PARALLEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TARGET_DEPENDENTS_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    EXPECT_NO_CHANGES_FIELD_NUMBER: _ClassVar[int]
    CONTINUE_ON_ERROR_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    IDLE_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPECT_NO_REFRESH_CHANGES_FIELD_NUMBER: _ClassVar[int]
    id: str
    stack: str
    message: str
    parallel: int
    target: _containers.RepeatedScalarFieldContainer[str]
    target_dependents: bool
    replace: _containers.RepeatedScalarFieldContainer[str]
    refresh: bool
    expect_no_changes: bool
    continue_on_error: bool
    remove: bool
    idle_timeout_seconds: float
    expect_no_refresh_changes: bool
    def __init__(self, id: _Optional[str] = ..., stack: _Optional[str] = ..., message: _Optional[str] = ..., parallel: _Optional[int] = ..., target: _Optional[_Iterable[str]] = ..., target_dependents: _Optional[bool] = ..., replace: _Optional[_Iterable[str]] = ..., refresh: _Optional[bool] = ..., expect_no_changes: _Optional[bool] = ..., continue_on_error: _Optional[bool] = ..., remove: _Optional[bool] = ..., idle_timeout_seconds: _Optional[float] = ..., expect_no_refresh_changes: _Optional[bool] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("event", "result")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    event: EngineEvent
    result: OperationResult
    def __init__(self, event: _Optional[_Union[EngineEvent, _Mapping]] = ..., result: _Optional[_Union[OperationResult, _Mapping]] = ...) -> None: ...

class EngineEvent(_message.Message):
    __slots__ = ("type", "urn", "op", "severity", "message")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    URN_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    type: str
    urn: str
    op: str
    severity: str
    message: str
    def __init__(self, type: _Optional[str] = ..., urn: _Optional[str] = ..., op: _Optional[str] = ..., severity: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class OperationResult(_message.Message):
    __slots__ = ("error", "start_time", "end_time", "resource_changes", "permalink", "project", "outputs", "pending_operations", "changes")
    class Output(_message.Message):
        __slots__ = ("plain_json", "masked_json", "secret")
        PLAIN_JSON_FIELD_NUMBER: _ClassVar[int]
        MASKED_JSON_FIELD_NUMBER: _ClassVar[int]
        SECRET_FIELD_NUMBER: _ClassVar[int]
        plain_json: str
        masked_json: str
        secret: bool
        def __init__(self, plain_json: _Optional[str] = ..., masked_json: _Optional[str] = ..., secret: _Optional[bool] = ...) -> None: ...
    class Change(_message.Message):
        __slots__ = ("op", "urn")
        OP_FIELD_NUMBER: _ClassVar[int]
        URN_FIELD_NUMBER: _ClassVar[int]
        op: str
        urn: str
        def __init__(self, op: _Optional[str] = ..., urn: _Optional[str] = ...) -> None: ...
    class ResourceChangesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class OutputsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: OperationResult.Output
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[OperationResult.Output, _Mapping]] = ...) -> None: ...
    ERROR_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_CHANGES_FIELD_NUMBER: _ClassVar[int]
    PERMALINK_FIELD_NUMBER: _ClassVar[int]
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PENDING_OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    error: PulumiErrorInfo
    start_time: float
    end_time: float
    resource_changes: _containers.ScalarMap[str, int]
    permalink: str
    project: ProjectInfo
    outputs: _containers.MessageMap[str, OperationResult.Output]
    pending_operations: _containers.RepeatedScalarFieldContainer[str]
    changes: _containers.RepeatedCompositeFieldContainer[OperationResult.Change]
    def __init__(self, error: _Optional[_Union[PulumiErrorInfo, _Mapping]] = ..., start_time: _Optional[float] = ..., end_time: _Optional[float] = ..., resource_changes: _Optional[_Mapping[str, int]] = ..., permalink: _Optional[str] = ..., project: _Optional[_Union[ProjectInfo, _Mapping]] = ..., outputs: _Optional[_Mapping[str, OperationResult.Output]] = ..., pending_operations: _Optional[_Iterable[str]] = ..., changes: _Optional[_Iterable[_Union[OperationResult.Change, _Mapping]]] = ...) -> None: ...
