from upwell import Context, Model, Operator, Resource


class OldSpec(Model):
    database: str
    weeks: int = 1


class OldBackup(Resource, group="example.com", version="v1alpha1", kind="Backup", deprecated="write example.com/v1"):
    spec: OldSpec


class BackupSpec(Model):
    database: str
    days: int = 7
    encrypted: bool = False


class Backup(Resource, group="example.com", version="v1"):
    spec: BackupSpec


operator = Operator("backups")


@operator.convert(OldBackup, Backup)
def up(old: OldBackup) -> Backup:
    return Backup(spec=BackupSpec(database=old.spec.database, days=7 * old.spec.weeks))


@operator.convert(Backup, OldBackup)
def down(new: Backup) -> OldBackup:
    return OldBackup(spec=OldSpec(database=new.spec.database, weeks=new.spec.days // 7))


@operator.reconcile(Backup)
async def reconcile(backup: Backup, ctx: Context) -> None: ...
