"""The networks that the DSFNO paper compares with. FNO itself is `fnotool.models.fno`."""
